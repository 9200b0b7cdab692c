//! Time and CPU against the number of releases.

use std::path::Path;

use plotters::prelude::*;
use serde_json::{Map, Value};

use crate::{SIZES, contenders::Contender};

const PANELS: [(&str, &str); 2] =
    [("seconds", "Seconds until all are ready"), ("cpuSeconds", "CPU seconds of the installer")];
/// They differ also to those who cannot tell red from green.
const COLOURS: [RGBColor; 3] = [RGBColor(110, 110, 110), RGBColor(0, 114, 178), RGBColor(213, 94, 0)];
const FONT: (&str, u32) = ("sans-serif", 15);

pub fn draw(results: &Map<String, Value>, path: &Path) {
    let page = SVGBackend::new(path, (920, 380)).into_drawing_area();
    page.fill(&WHITE).unwrap();
    for (area, (figure, title)) in page.split_evenly((1, PANELS.len())).iter().zip(PANELS) {
        let mut chart = ChartBuilder::on(area)
            .caption(title, (FONT.0, 19))
            .margin(16)
            .x_label_area_size(42)
            .y_label_area_size(52)
            .build_cartesian_2d((0.8..13_000.0).log_scale(), (0.008..10_000.0).log_scale())
            .unwrap();
        let plain = |number: &f64| format!("{}", (number * 100.0).round() / 100.0);
        let mut mesh = chart.configure_mesh();
        mesh.max_light_lines(0).x_desc("releases").label_style(FONT);
        mesh.x_label_formatter(&plain).y_label_formatter(&plain).draw().unwrap();
        for (contender, colour) in Contender::ALL.into_iter().zip(COLOURS) {
            let point = |size: &usize| {
                let measured = results.get(&format!("{}/{size}", contender.name()))?[figure].as_f64()?;
                Some((*size as f64, measured))
            };
            let points: Vec<_> = SIZES.iter().filter_map(point).collect();
            if !points.is_empty() {
                let line = LineSeries::new(points, colour.filled().stroke_width(2)).point_size(3);
                let key = move |(x, y)| PathElement::new([(x, y), (x + 18, y)], colour.stroke_width(2));
                chart.draw_series(line).unwrap().label(contender.name()).legend(key);
            }
        }
        chart
            .configure_series_labels()
            .position(SeriesLabelPosition::UpperLeft)
            .label_font(FONT)
            .draw()
            .unwrap();
    }
    page.present().unwrap();
}
