//! Templates, parsed and rendered within small limits.

#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use parrel_template::{Error, Failure, Host, Library, Limits, Parsed, Render, Templates, Value};
use serde_json::json;

const LONGEST_OUTPUT: usize = 16 << 10;

/// A stopped clock, and generated values that are given again in their order.
#[derive(Default)]
struct Replay {
    generated: Vec<serde_json::Value>,
    next: usize,
}

impl Host for Replay {
    fn now(&mut self) -> jiff::Timestamp {
        jiff::Timestamp::constant(1_700_000_000, 5)
    }

    fn generated(
        &mut self,
        _: &str,
        _: &str,
        _: &dyn Fn(&serde_json::Value) -> bool,
        generate: &mut dyn FnMut() -> Result<serde_json::Value, Failure>,
    ) -> Result<serde_json::Value, Failure> {
        if self.next == self.generated.len() {
            self.generated.push(generate()?);
        }
        self.next += 1;
        Ok(self.generated[self.next - 1].clone())
    }
}

fn render(text: &[u8], host: &mut Replay) -> Result<Vec<u8>, Error> {
    let mut templates = Templates::default();
    templates.add(&Parsed::new(Library::helm(), "file", text)?);
    let mut limits = Limits::default();
    (limits.steps, limits.bytes_in_one, limits.bytes_in_all) = (5000, LONGEST_OUTPUT, 16 * LONGEST_OUTPUT);
    let data = json!({"s": "é b\n", "n": 3, "l": [1, "a", null, [2]], "m": {"a": {"b": true}, "c": []}});
    Render::new(Library::helm(), &templates, host, limits).template("file", Value::from_json(&data))
}

fuzz_target!(|text: &[u8]| {
    let mut host = Replay::default();
    let outcome = render(text, &mut host);
    match &outcome {
        Ok(output) => assert!(output.len() <= LONGEST_OUTPUT),
        Err(error) => {
            assert!(error.report().starts_with(error.message()));
            let lines = 1..=text.split(|&byte| byte == b'\n').count();
            assert!(error.places().iter().all(|it| it.file != "file" || lines.contains(&it.line)), "{error}");
        }
    }
    // Otherwise the operator would see a change at every plan.
    host.next = 0;
    assert_eq!(render(text, &mut host), outcome, "the same input gave another result");
});

static FUNCTIONS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let mut names: Vec<_> = Library::helm().names().collect();
    names.sort_unstable();
    names
});

const ARGUMENTS: &str = r#". .s .n .l .m .none nil true now 0 1 2 -1 1.5 1e308 9223372036854775807 -9223372036854775808
    "" "a" "é" "\xff" "1.2.3" "%v" "(a*)+" "2006-01-02" "1h" "{\"a\":[1]}" "a=1" "http://a/b?c" (list) (dict)"#;

// Changes to bytes seldom make a call that type-checks, so one mutation in four starts the text with a call.
fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    let mut random = fastrand::Rng::with_seed(seed.into());
    if random.u8(..4) > 0 {
        return fuzzer_mutate(data, size, most);
    }
    let arguments: Vec<_> = ARGUMENTS.split_whitespace().collect();
    let calls = (0..random.u8(1..3)).map(|_| {
        let mut words = vec![FUNCTIONS[random.usize(..FUNCTIONS.len())]];
        words.extend((0..random.u8(..5)).map(|_| arguments[random.usize(..arguments.len())]));
        words.join(" ")
    });
    let mut text = format!("{{{{ {} }}}}", calls.collect::<Vec<_>>().join(" | ")).into_bytes();
    text.extend(if random.bool() { &data[..size] } else { &[] });
    text.truncate(most);
    data[..text.len()].copy_from_slice(&text);
    text.len()
});
