//! How many requests may be in flight. It halves when the server answers 429, and grows back with other answers.

use parking_lot::Mutex;
use tokio::sync::Semaphore;

const WIDEST: usize = 48;
/// More than one resource has in flight, so that its slow webhook cannot fill the window.
const NARROWEST: usize = 10;

pub struct Window {
    free: Semaphore,
    state: Mutex<State>,
}

struct State {
    width: usize,
    /// Places that go, rather than become free, when their requests end.
    surplus: usize,
    /// Since the width last changed.
    answers: usize,
    halvings: u64,
}

/// Held while a request is in flight.
pub struct Place<'a> {
    window: &'a Window,
    halvings: u64,
}

impl Default for Window {
    fn default() -> Self {
        Self {
            free: Semaphore::new(WIDEST),
            state: Mutex::new(State { width: WIDEST, surplus: 0, answers: 0, halvings: 0 }),
        }
    }
}

impl Window {
    pub async fn enter(&self) -> Place<'_> {
        // The semaphore is never closed.
        if let Ok(permit) = self.free.acquire().await {
            permit.forget();
        }
        Place { window: self, halvings: self.state.lock().halvings }
    }

    fn add_place(&self, state: &mut State) {
        match state.surplus.checked_sub(1) {
            Some(surplus) => state.surplus = surplus,
            None => self.free.add_permits(1),
        }
    }
}

impl Place<'_> {
    pub fn was_throttled(&self) {
        let mut state = self.window.state.lock();
        // Those that were in flight together tell of one overload.
        if state.halvings == self.halvings {
            let cut = state.width - (state.width / 2).max(NARROWEST);
            state.surplus += cut - self.window.free.forget_permits(cut);
            (state.width, state.answers, state.halvings) = (state.width - cut, 0, state.halvings + 1);
        }
    }

    pub fn was_served(&self) {
        let mut state = self.window.state.lock();
        state.answers = state.answers.saturating_add(1);
        if state.answers >= state.width && state.width < WIDEST {
            (state.width, state.answers) = (state.width + 1, 0);
            self.window.add_place(&mut state);
        }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.window.add_place(&mut self.window.state.lock());
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn fill(window: &Window) -> Vec<Place<'_>> {
        std::iter::from_fn(|| window.enter().now_or_never()).collect()
    }

    #[test]
    fn each_burst_of_refusals_halves_it_once_and_it_never_closes() {
        let window = Window::default();
        let widths = [(); 5].map(|()| {
            let places = fill(&window);
            places.iter().for_each(Place::was_throttled);
            places.len()
        });
        assert_eq!(widths, [48, 24, 12, 10, 10]);
    }

    #[test]
    fn each_full_window_of_answers_widens_it_by_one() {
        let window = Window::default();
        fill(&window)[0].was_throttled();
        let widths = [(); 30].map(|()| {
            let places = fill(&window);
            places.iter().for_each(Place::was_served);
            places.len()
        });
        assert_eq!((&widths[..3], widths[29]), (&[24, 25, 26][..], WIDEST));
    }
}
