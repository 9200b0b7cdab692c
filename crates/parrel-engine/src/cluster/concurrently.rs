//! Several requests of one resource at once.

use futures::{FutureExt, StreamExt, future::BoxFuture, stream};

/// How many requests one resource has in flight. The client's own bound is higher, so one resource cannot fill it.
pub const CONCURRENCY: usize = 8;

/// The results, in order, with a bounded number under way at once. A future is large, so each is made in its turn.
pub fn concurrently<'a, F>(work: impl Iterator<Item = F> + Send + 'a) -> BoxFuture<'a, Vec<F::Output>>
where
    F: Future<Output: Send> + Send + 'a,
{
    let numbered = work.enumerate().map(|(index, work)| work.map(move |result| (index, result)));
    let results = stream::iter(numbered).buffer_unordered(CONCURRENCY).collect();
    Box::pin(results.map(|mut results: Vec<_>| {
        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }))
}
