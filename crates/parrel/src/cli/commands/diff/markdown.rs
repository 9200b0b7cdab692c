//! A preview as a comment on a pull request: first what needs a second look, then each object's lines, folded.

use std::fmt::Write;

use parrel_engine::inspect::{Action, Change, Preview};

use super::text::{is_quiet, lines, outcome, summary, verdict};
use crate::cli::style::tame;

/// GitHub refuses a comment of more than 65,536 characters.
const LONGEST: usize = 60_000;
/// A new CRD must not crowd out everything else.
const MOST_LINES: usize = 150;
const MOST_LISTED: usize = 40;
const LONGEST_NOTE: usize = 600;

/// Backticks that are more than any run of them in `text`.
fn fence(text: &str, least: usize) -> String {
    "`".repeat(text.split(|it| it != '`').map(|run| run.len() + 1).max().unwrap_or(0).max(least))
}

/// Text that stays text: no markup, no link, and no mention of a person.
fn code(text: &str) -> String {
    let text: String = tame(text).chars().take(LONGEST_NOTE).collect();
    let (fence, padding) = (fence(&text, 1), if text.contains('`') { " " } else { "" });
    format!("{fence}{padding}{text}{padding}{fence}")
}

fn html(text: &str) -> String {
    tame(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn list(text: &mut String, heading: &str, items: &[String]) {
    if !items.is_empty() {
        let more = (items.len() > MOST_LISTED).then(|| format!("and {} more", items.len() - MOST_LISTED));
        let _ = writeln!(text, "\n**{heading}**\n");
        text.extend(items.iter().take(MOST_LISTED).chain(&more).flat_map(|item| ["- ", item, "\n"]));
    }
}

fn details(change: &Change) -> String {
    let all = lines(change);
    let mut body: Vec<_> = all
        .iter()
        .take(MOST_LINES)
        .map(|(mark, line)| format!("{} {}", mark.unwrap_or(' '), tame(line)))
        .collect();
    body.extend((all.len() > MOST_LINES).then(|| format!("  ... and {} more lines", all.len() - MOST_LINES)));
    let (title, body) = (
        format!("<code>{}</code>: {}", html(&change.id.to_string()), html(&outcome(change))),
        body.join("\n"),
    );
    let fence = fence(&body, 3);
    if all.is_empty() {
        format!("\n<p>{title}</p>\n")
    } else {
        format!("\n<details><summary>{title}</summary>\n\n{fence}diff\n{body}\n{fence}\n\n</details>\n")
    }
}

pub fn show(previews: &[Preview]) -> String {
    let (changing, changes) =
        (previews.iter().filter(|it| !is_quiet(it)), || previews.iter().flat_map(|it| &it.changes));
    let refusals: Vec<_> = previews
        .iter()
        .filter_map(|it| {
            Some(format!("{}: {}", code(&it.resource.to_string()), code(it.refusal.as_ref()?.message())))
        })
        .collect();
    let headline = if refusals.is_empty() { summary(changes()) } else { "this would be refused".into() };
    let mut text = format!(
        "### Parrel: {headline}\n\n{} of {} resources would change.\n",
        changing.clone().count(),
        previews.len()
    );
    let named = |picks: fn(&Change) -> bool| {
        changes().filter(|it| picks(it)).map(|it| code(&it.id.to_string())).collect::<Vec<_>>()
    };
    list(&mut text, "Refused", &refusals);
    list(&mut text, "Deleted", &named(|it| matches!(it.action, Action::Delete | Action::Replace)));
    list(&mut text, "Pods restart", &named(|it| it.restarts));
    list(&mut text, "Hooks run", &named(|it| it.action == Action::RunHook));
    let warnings = changing
        .clone()
        .flat_map(|it| it.warnings.iter().map(|warning| code(&format!("{}: {warning}", it.resource))));
    list(&mut text, "Warnings", &warnings.collect::<Vec<_>>());

    let mut left_out = 0;
    for preview in changing {
        let mut heading =
            Some(format!("\n#### {}: {}\n", code(&preview.resource.to_string()), verdict(preview)));
        for part in preview.changes.iter().map(details) {
            if text.len() + part.len() + heading.as_ref().map_or(0, String::len) > LONGEST {
                left_out += 1;
            } else {
                text.extend(heading.take().into_iter().chain([part]));
            }
        }
    }
    if left_out > 0 {
        let _ = writeln!(
            text,
            "\nThere is no room here for {left_out} more. `parrel diff` without `-o markdown` shows all."
        );
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_can_end_its_own_quotation() {
        assert_eq!(code("a @team <b>\n"), "`a @team <b> `");
        assert_eq!(code("a `` b`"), "``` a `` b` ```");
        assert_eq!(fence("+ ````\n+ `", 3), "`````");
        assert_eq!(html("</summary>&"), "&lt;/summary&gt;&amp;");
    }
}
