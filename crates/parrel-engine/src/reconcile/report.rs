//! Writing status, though not as often as it changes.

use std::time::{Duration, Instant};

use super::handle::Handle;
use crate::{
    Phase, Problem,
    lifecycle::{Event, Progress, status::Composed},
    metrics::Counted,
};

/// A rollout changes its counts many times a second. Only a change of phase or reason is written at once.
const PROGRESS_PACE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Reporter {
    written: Option<Instant>,
    /// The resource's place in the metric of its phase.
    counted: Option<Counted>,
}

impl Reporter {
    /// Whether this process has yet to report on the resource.
    pub fn is_new(&self) -> bool {
        self.counted.is_none()
    }

    pub async fn write(
        &mut self,
        handle: &mut Handle,
        Composed { summary, whole, is_news }: Composed,
        progress: &mut Progress,
    ) -> Result<(), Problem> {
        self.counted = Some(handle.client.metrics().count_resource(handle.kind.api().kind(), summary.phase));
        let Some(whole) = whole else { return Ok(()) };
        let due = self.written.map(|when| when + PROGRESS_PACE).filter(|due| *due > Instant::now());
        if let Some(due) = due.filter(|_| !is_news && summary.phase != Phase::Ready) {
            progress.look_again_at(due);
            return Ok(());
        }
        handle.write_status(&whole).await?;
        self.written = Some(Instant::now());
        if is_news && summary.phase == Phase::Stalled {
            progress.events.push(Event::warning(&summary.reason, summary.message));
        } else if let Some(problem) = summary.problem.filter(|_| is_news) {
            tracing::info!(resource = %handle.resource.id, %problem, "will try again");
        }
        Ok(())
    }
}
