//! One render: its output, its budget and its nested templates.

use std::sync::Arc;

use foldhash::HashMap;

use crate::{
    Error, Failure, Host, Library, List, Parsed, Templates, Text, Value,
    collections::CycleBreaker,
    evaluate::Frame,
    syntax::{Source, Tree},
};

const NO_VALUE: &[u8] = b"<no value>";
/// What one element of a collection is counted as.
const ELEMENT_BYTES: usize = 32;

/// What a render may cost, over all its templates.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// Actions, calls and rounds of a range.
    pub steps: u64,
    /// Templates within templates, by `template`, `include` or `tpl`.
    pub depth: usize,
    /// Of one file's output, one string or one collection.
    pub bytes_in_one: usize,
    /// Of all that functions return and templates write.
    pub bytes_in_all: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { steps: 50_000_000, depth: 1000, bytes_in_one: 64 << 20, bytes_in_all: 256 << 20 }
    }
}

/// Runs templates. When it is dropped, each map that they put a collection into is emptied, since it may hold itself.
pub struct Render<'a> {
    library: &'a Library,
    templates: &'a Templates,
    host: &'a mut dyn Host,
    limits: Limits,
    steps: u64,
    bytes: usize,
    /// The names of the templates that are running, outermost first.
    running: Vec<Text>,
    /// What the texts of the `tpl` calls that are running define.
    overlays: Vec<Parsed>,
    parsed_texts: HashMap<Text, Parsed>,
    /// Until it is filled.
    deferred_apis: Option<List>,
    pub(crate) output: Vec<u8>,
    pub(crate) ignores_stray_arguments: bool,
    _cycles: CycleBreaker,
}

/// Runs `work` with room on the stack, whatever thread this is.
pub(crate) fn with_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(128 << 10, 2 << 20, work)
}

impl<'a> Render<'a> {
    /// `library` is for the texts that are given to `tpl`.
    pub fn new(
        library: &'a Library,
        templates: &'a Templates,
        host: &'a mut dyn Host,
        limits: Limits,
    ) -> Self {
        Self {
            library,
            templates,
            host,
            limits,
            steps: 0,
            bytes: 0,
            running: Vec::new(),
            overlays: Vec::new(),
            parsed_texts: HashMap::default(),
            deferred_apis: None,
            output: Vec::new(),
            ignores_stray_arguments: false,
            _cycles: CycleBreaker::start(),
        }
    }

    /// A template's output, without the `<no value>` that Go writes for what is not set, as Helm gives it.
    pub fn template(&mut self, name: &str, data: Value) -> Result<Vec<u8>, Error> {
        parrel_memory::working_on(name);
        let tree = self.find(name.as_bytes())?;
        let output = self.capture(&tree, data, without_no_value)?;
        self.spend(output.len())?;
        Ok(output)
    }

    /// Ignores arguments that are given to a pipeline in parentheses, as Go did in the days of Helm 2. So
    /// `(a) and (b)` is `a`.
    pub fn ignore_stray_arguments(&mut self) {
        self.ignores_stray_arguments = true;
    }

    /// The clock, the cluster and the memory of generated values.
    pub fn host(&mut self) -> &mut dyn Host {
        self.host
    }

    /// Has a [`List::deferred`] filled from [`Host::listed_apis`] once a template uses it other than by a method.
    pub fn defer_apis(&mut self, list: List) {
        self.deferred_apis = Some(list);
    }

    pub(crate) fn fill_apis(&mut self) -> Result<(), Failure> {
        if let Some(list) = self.deferred_apis.take() {
            list.fill(self.host.listed_apis()?.into_iter().map(Value::from).collect());
        }
        Ok(())
    }

    /// Runs `read` again if it came upon the deferred list inside its input, as `toYaml .Capabilities` does.
    pub(crate) fn with_apis<I: Clone, T>(
        &mut self,
        input: I,
        read: impl Fn(&mut Self, I) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let outcome = read(self, input.clone());
        if !self.deferred_apis.as_ref().is_some_and(List::was_missed) {
            return outcome;
        }
        self.fill_apis()?;
        read(self, input)
    }

    /// Gets a result that its arguments do not fix through [`Host::generated`].
    pub fn generated(
        &mut self,
        call: &str,
        fits: impl Fn(&serde_json::Value) -> bool,
        mut generate: impl FnMut() -> Result<serde_json::Value, Failure>,
    ) -> Result<serde_json::Value, Failure> {
        let place: Vec<_> = self.running.iter().map(Text::lossy).collect();
        self.host.generated(call, &place.join(" > "), &fits, &mut generate)
    }

    /// Refuses a string of this size before it is made. Results are counted in any case, but only afterwards.
    pub fn afford_bytes(&self, bytes: usize) -> Result<(), Failure> {
        if bytes > self.limits.bytes_in_one {
            return Err(Failure::limit(format!(
                "a value or an output is larger than the limit of {} MiB",
                self.limits.bytes_in_one >> 20
            )));
        }
        parrel_memory::expect(bytes);
        Ok(())
    }

    /// As [`Self::afford_bytes`], for a collection.
    pub fn afford_items(&self, items: usize) -> Result<(), Failure> {
        self.afford_bytes(items.saturating_mul(ELEMENT_BYTES))
    }

    /// Counts work that is worth this many actions, such as making a key.
    pub fn work(&mut self, steps: u64) -> Result<(), Failure> {
        parrel_memory::check();
        self.steps = self.steps.saturating_add(steps);
        if self.steps > self.limits.steps {
            return Err(Failure::limit(format!(
                "the templates take more than the limit of {} steps",
                self.limits.steps
            )));
        }
        Ok(())
    }

    /// Maps are not counted: most functions give back the one that they were given.
    pub(crate) fn count(&mut self, result: &Value) -> Result<(), Failure> {
        match result {
            Value::Text(bytes) | Value::Bytes(bytes) => self.spend(bytes.len()),
            Value::List(items) => self.spend(items.len() * ELEMENT_BYTES),
            _ => Ok(()),
        }
    }

    /// Counts entries of a map, or of a list within a result, which [`Self::count`] does not see.
    pub(crate) fn spend_items(&mut self, items: usize) -> Result<(), Failure> {
        self.spend(items.saturating_mul(ELEMENT_BYTES))
    }

    pub(crate) fn spend(&mut self, bytes: usize) -> Result<(), Failure> {
        self.afford_bytes(bytes)?;
        self.bytes += bytes;
        if self.bytes > self.limits.bytes_in_all {
            return Err(Failure::limit(format!(
                "the templates make more than the limit of {} MiB",
                self.limits.bytes_in_all >> 20
            )));
        }
        Ok(())
    }

    pub(crate) fn include(&mut self, name: &[u8], data: Value) -> Result<Text, Failure> {
        let tree = self.find(name)?;
        self.capture(&tree, data, |output| output.into())
    }

    pub(crate) fn tpl(&mut self, text: &Text, data: Value) -> Result<Text, Failure> {
        if !text.windows(2).any(|pair| pair == b"{{") {
            return Ok(without_no_value(text).into());
        }
        let parsed = if let Some(parsed) = self.parsed_texts.get(text) {
            parsed.clone()
        } else {
            // A tree takes many times the memory of its text.
            self.spend(text.len().saturating_mul(16))?;
            let parsed =
                Parsed::of(self.library, Source { name: "tpl".into(), text: text.clone(), is_secret: true })?;
            self.parsed_texts.entry(text.clone()).or_insert(parsed).clone()
        };
        let Some(own) = parsed.0.last().cloned() else { return Ok(Text::default()) };
        self.overlays.push(parsed);
        let output = self.capture(&own, data, without_no_value);
        self.overlays.pop();
        output.map(Into::into)
    }

    pub(crate) fn find(&self, name: &[u8]) -> Result<Arc<Tree>, Failure> {
        // The last tree of each is the text itself.
        let local = || {
            self.overlays
                .iter()
                .rev()
                .flat_map(|parsed| parsed.0.iter().rev().skip(1))
                .filter(|tree| *tree.name == *name)
        };
        let found = local()
            .find(|tree| !tree.is_blank())
            .or_else(|| self.templates.get(name))
            .or_else(|| local().next());
        found
            .cloned()
            .ok_or_else(|| Failure::new(format!("there is no template {:?}", String::from_utf8_lossy(name))))
    }

    pub(crate) fn run(&mut self, tree: &Tree, data: Value) -> Result<(), Error> {
        if self.running.len() > self.limits.depth {
            return Err(Failure::limit(format!(
                "{:?} is nested more than the limit of {} templates deep",
                tree.name, self.limits.depth
            )));
        }
        self.running.push(tree.name.clone());
        let outcome = Frame::run(self, tree, data);
        self.running.pop();
        outcome
    }

    fn capture<T>(&mut self, tree: &Tree, data: Value, take: impl FnOnce(&[u8]) -> T) -> Result<T, Error> {
        let start = self.output.len();
        let outcome = self.run(tree, data).map(|()| take(&self.output[start..]));
        self.output.truncate(start);
        outcome
    }
}

fn without_no_value(mut text: &[u8]) -> Vec<u8> {
    let mut kept = Vec::with_capacity(text.len());
    while let Some(bracket) = memchr::memchr(b'<', text) {
        let (end, next) = if text[bracket..].starts_with(NO_VALUE) {
            (bracket, bracket + NO_VALUE.len())
        } else {
            (bracket + 1, bracket + 1)
        };
        kept.extend_from_slice(&text[..end]);
        text = &text[next..];
    }
    kept.extend_from_slice(text);
    kept
}
