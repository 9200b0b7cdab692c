//! A downloaded source as one plan reads it, and whether a later copy would give the same plan.

use std::{
    cell::Cell,
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use parrel_engine::{Problem, Standing};
use parrel_kustomize::Files;
use parrel_source::{Entry, Error, Fetched, Location, Reading, Tree};

use crate::{
    remotes::{Asker, Failure, Key, Remotes},
    sources,
};

/// How long one plan waits for the files of a commit in all, before it gives up and is made again when they are there.
const PATIENCE: Duration = Duration::from_secs(2);

/// What the downloads of one plan share.
pub struct Reader {
    pub remotes: Arc<Remotes>,
    pub asker: Asker,
    waited: Cell<Duration>,
    /// The last that stopped a kustomization. It says when to try again, which the build's own error cannot.
    pub problem: Cell<Option<Problem>>,
}

pub struct Copy {
    reader: Rc<Reader>,
    subject: String,
    key: Key,
    pub fetched: Arc<Fetched>,
    tree: Tree,
    poll: Arc<Poll>,
}

/// What a plan took from a source. It is kept for as long as that plan stands.
pub struct Poll {
    remotes: Arc<Remotes>,
    asker: Asker,
    subject: String,
    key: Key,
    failure: Option<Failure>,
    /// Whether status names its revision.
    is_noted: bool,
    /// The last revision that is known to give this plan.
    revision: Mutex<String>,
    /// Nothing until the plan is over.
    reading: Mutex<Option<Reading>>,
}

impl Reader {
    pub fn new(remotes: Arc<Remotes>, asker: Asker) -> Self {
        Self { remotes, asker, waited: Cell::default(), problem: Cell::default() }
    }

    /// Keeps the problem, and gives its message.
    pub fn note(&self, problem: Problem) -> String {
        let message = problem.to_string();
        self.problem.set(Some(problem));
        message
    }
}

impl Copy {
    /// `subject` leads a problem, and `failure` is what the plan says of the copy's age.
    pub fn open(
        reader: &Rc<Reader>,
        subject: &str,
        key: Key,
        fetched: Arc<Fetched>,
        failure: Option<Failure>,
        is_noted: bool,
    ) -> Result<Self, Problem> {
        let poll = Poll {
            remotes: reader.remotes.clone(),
            asker: reader.asker.clone(),
            subject: subject.into(),
            key: key.clone(),
            failure,
            is_noted,
            revision: fetched.revision.clone().into(),
            reading: Mutex::default(),
        };
        let tree = fetched.content.tree().map_err(|error| sources::problem(subject, &error))?.offline();
        Ok(Self { reader: reader.clone(), subject: subject.into(), key, fetched, tree, poll: Arc::new(poll) })
    }

    pub fn poll(&self) -> Arc<Poll> {
        self.poll.clone()
    }

    /// Asks the tree, and has the files downloaded that the answer needs.
    pub fn ask<T>(&self, question: impl Fn(&Tree) -> Result<T, Error>) -> Result<T, Problem> {
        let (Reader { remotes, asker, waited, .. }, mut supplied) = (&*self.reader, None);
        loop {
            let error = match question(&self.tree) {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            let Some(lack) = error.lack().filter(|lack| supplied.as_ref() != Some(*lack)) else {
                return Err(sources::problem(&self.subject, &error));
            };
            let (wanted, began) = ((self.key.clone(), lack.clone()), Instant::now());
            let until = began + PATIENCE.saturating_sub(waited.get());
            remotes.supply(&self.subject, &wanted, &self.fetched.content, asker, until)?;
            waited.update(|waited| waited + began.elapsed());
            supplied = Some(lack.clone());
        }
    }
}

impl Drop for Copy {
    fn drop(&mut self) {
        *self.poll.reading.lock() = Some(self.tree.reading());
    }
}

/// A copy as a kustomization's package.
pub struct Package(pub Rc<Copy>);

impl Package {
    fn ask<T>(&self, question: impl Fn(&Tree) -> Result<T, Error>) -> Result<T, String> {
        self.0.ask(question).map_err(|problem| self.0.reader.note(problem))
    }
}

impl Files for Package {
    fn is_directory(&self, path: &str) -> Result<Option<bool>, String> {
        Ok(self.ask(|tree| tree.find(path))?.map(|found| found == Entry::Directory))
    }

    fn names(&self, directory: &str) -> Result<Vec<String>, String> {
        self.ask(|tree| tree.names(directory))
    }

    fn read(&self, path: &str) -> Result<Vec<u8>, String> {
        self.ask(|tree| sources::read_for_kustomization(tree, path))
    }
}

impl Poll {
    /// Looks at the source if that is due. Nothing if the plan must be made again.
    pub fn standing(&self) -> Option<Standing> {
        let copy = self.remotes.get(&self.subject, &self.key, &self.asker).ok()?;
        let (mut revision, newest) = (self.revision.lock(), &copy.fetched);
        let standing = Standing::until(copy.again);
        if copy.failure != self.failure {
            return None;
        } else if *revision == newest.revision {
            return Some(standing);
        }
        // A chart's version is remembered, and its archive may have been taken whole.
        let reading =
            self.reading.lock().clone().filter(|_| !matches!(self.key.0, Location::Chart { .. }))?;
        newest.content.tree().ok()?.offline().reads_as(&reading).ok().filter(|is_same| *is_same)?;
        let earlier = std::mem::replace(&mut *revision, newest.revision.clone());
        Some(if self.is_noted { standing.moving(&earlier, &revision) } else { standing })
    }
}
