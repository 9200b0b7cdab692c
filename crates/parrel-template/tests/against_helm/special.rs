//! The functions in `src/functions/special`.

use std::fmt::Write;

use fastrand::Rng;
use num_bigint::BigUint;
use parrel_template::{Failure, Host, Library, Limits, Parsed, Render, Templates, Value};
use x509_parser::prelude::{GeneralName, parse_x509_certificate};

use crate::judge::{assert_same, assert_table, render, render_within};

#[test]
fn formats_and_encodings() {
    assert_table(include_str!("../cases/formats.txt"));
}

#[test]
fn versions() {
    assert_table(include_str!("../cases/versions.txt"));
}

#[test]
fn dates() {
    assert_table(include_str!("../cases/dates.txt"));
}

#[test]
fn secrets() {
    assert_table(include_str!("../cases/secrets.txt"));
}

/// One of the choices, which `|` separates.
fn pick(random: &mut Rng, choices: &'static str) -> &'static str {
    random.choice(choices.split('|').collect::<Vec<_>>()).unwrap()
}

fn version(random: &mut Rng, numbers: &'static str) -> String {
    let numbers: Vec<_> = (0..random.usize(1..5).min(3)).map(|_| pick(random, numbers)).collect();
    [pick(random, "||v"), &numbers.join("."), pick(random, "||||||-0|-a|-a.2|-a.10|+b")].concat()
}

#[test]
fn random_ranges() {
    let random = &mut Rng::with_seed(1);
    let numbers = "0|0|0|1|1|2|x|*";
    let case = |_| {
        let mut range = String::new();
        for index in 0..random.usize(1..3) {
            range += if index == 0 { "" } else { [" ", ",", ", ", " || "][random.usize(..4)] };
            let condition = match pick(random, "|=|!=|>|<|>= |=>|<=|=<|~|~>|^|-") {
                "-" => format!("{} - {}", version(random, numbers), version(random, numbers)),
                operator => format!("{operator}{}", version(random, numbers)),
            };
            range += &condition;
        }
        (0..12).fold(String::new(), |mut case, _| {
            write!(case, "{{{{ semverCompare {range:?} {:?} }}}} ", version(random, "0|0|1|2")).unwrap();
            case
        })
    };
    assert_same(&(0..400).map(case).collect::<Vec<_>>());
}

#[test]
fn random_layouts() {
    let random = &mut Rng::with_seed(2);
    let pieces = "January|Jan|Monday|Mon|MST|01|02|03|04|05|06|002|15|1|2006|2|_2|__2|3|4|5|PM|pm|-0700|-07:00|-07|\
                  Z07:00|Z070000|-07:00:00|.000|.999|,9|.0| | | |-|:|T|e|_|0";
    let case = |_| {
        let layout: String = (0..random.usize(1..7)).map(|_| pick(random, pieces)).collect();
        let (second, zone) = (random.i64(0..4_000_000_000), pick(random, "UTC|Asia/Kolkata|America/Denver"));
        format!(
            r#"{{{{ $t := toDate "2006" "1970" | dateModify "{second}.012s" }}}}{{{{ $s := dateInZone {layout:?} $t {zone:?} }}}}{{{{ $s }}}}|{{{{ toDate {layout:?} $s }}}}"#
        )
    };
    assert_same(&(0..400).map(case).collect::<Vec<_>>());
}

#[test]
fn a_certificate_is_signed_by_its_authority_for_its_names() {
    let text = render(
        r#"{{ $ca := genCA "root" 9 }}{{ $ca = buildCustomCert (b64enc $ca.Cert) (b64enc $ca.Key) }}
        {{- $leaf := genSignedCert "leaf" (list "192.0.2.1") (list "*.a.test") 2 $ca }}{{ $ca.Cert }}{{ $leaf.Cert }}{{ $leaf.Key }}"#,
    );
    let blocks = pem::parse_many(text.unwrap()).unwrap();
    let [root, leaf] = [0, 1].map(|index| parse_x509_certificate(blocks[index].contents()).unwrap().1);
    leaf.verify_signature(Some(root.public_key())).unwrap();
    assert!(root.is_ca() && !leaf.is_ca());
    assert_eq!([leaf.issuer().to_string(), leaf.subject().to_string()], ["CN=root", "CN=leaf"]);
    assert_eq!(leaf.validity().not_after.timestamp() - leaf.validity().not_before.timestamp(), 2 * 86_400);
    assert_eq!(
        leaf.subject_alternative_name().unwrap().unwrap().value.general_names,
        [GeneralName::DNSName("*.a.test"), GeneralName::IPAddress(&[192, 0, 2, 1])]
    );
    assert_eq!(blocks[2].tag(), "RSA PRIVATE KEY");
}

/// The label of a new key, and the numbers in it.
fn key_numbers<const N: usize>(kind: &str) -> (String, [BigUint; N]) {
    let block = pem::parse(render(&format!("{{{{ genPrivateKey {kind:?} }}}}")).unwrap()).unwrap();
    let sequence = x509_parser::der_parser::parse_der(block.contents()).unwrap().1;
    let numbers = sequence.as_sequence().unwrap().iter().map(|number| number.as_biguint().unwrap());
    (block.tag().into(), numbers.collect::<Vec<_>>().try_into().unwrap())
}

#[test]
fn an_rsa_key_decrypts_what_it_encrypts() {
    let (label, [_, modulus, public, private, p, q, _, _, _]) = key_numbers("rsa");
    assert_eq!((&*label, modulus.bits(), &public), ("RSA PRIVATE KEY", 4096, &65537u32.into()));
    assert!(p != q && p * q == modulus);
    let message = BigUint::from_bytes_be(b"a message");
    assert_eq!(message.modpow(&public, &modulus).modpow(&private, &modulus), message);
}

#[test]
fn a_dsa_key_lies_in_its_group() {
    let (label, [version, p, q, generator, public, private]) = key_numbers("dsa");
    assert_eq!((&*label, version.bits(), p.bits(), q.bits()), ("DSA PRIVATE KEY", 0, 2048, 256));
    assert_eq!(generator.modpow(&q, &p), 1u8.into());
    assert_eq!(generator.modpow(&private, &p), public);
}

#[test]
fn a_hash_verifies_its_password() {
    let hash = String::from_utf8(render(r#"{{ bcrypt "secret" }}"#).unwrap()).unwrap();
    assert!(bcrypt::verify("secret", &hash).unwrap());
}

#[derive(Default)]
struct Recorder(std::collections::HashMap<String, serde_json::Value>);

impl Host for Recorder {
    fn generated(
        &mut self,
        call: &str,
        _: &str,
        _: &dyn Fn(&serde_json::Value) -> bool,
        generate: &mut dyn FnMut() -> Result<serde_json::Value, Failure>,
    ) -> Result<serde_json::Value, Failure> {
        assert!(!call.contains("secret"), "{call}");
        Ok(self.0.entry(call.into()).or_insert_with(|| generate().unwrap()).clone())
    }
}

#[test]
fn a_host_can_replay_all_that_is_generated() {
    let text = br#"{{ now }} {{ date "05.000000" "" }} {{ randAlpha 9 }} {{ randBytes 9 }} {{ randInt 0 99999 }} {{ uuidv4 }}
        {{ shuffle "a secret text" }} {{ htpasswd "u" "secret" }} {{ encryptAES "secret" "secret" }}
        {{ $key := genPrivateKey "ecdsa" }}{{ genSignedCertWithKey "a" nil nil 1 (genCAWithKey "b" 1 $key) $key }}"#;
    let mut templates = Templates::default();
    templates.add(&Parsed::new(Library::helm(), "case", text).unwrap());
    let run = |host: &mut Recorder| {
        Render::new(Library::helm(), &templates, host, Limits::default())
            .template("case", Value::Nil)
            .unwrap()
    };
    let mut host = Recorder::default();
    let first = run(&mut host);
    assert_eq!(first, run(&mut host));
    assert_ne!(first, run(&mut Recorder::default()));
}

#[test]
fn limits_are_not_swallowed() {
    let mut limits = Limits::default();
    limits.steps = 100_000;
    let cycles = ["toYaml", "toYamlPretty", "toJson", "toToml"]
        .map(|function| format!(r#"{{{{ $m := dict }}}}{{{{ set $m "m" $m | {function} }}}}"#));
    let others =
        ["{{ randAlpha 999999999999 }}", r#"{{ genCA "a" 1 }}"#, r#"{{ repeat 999 "[" | fromJson }}"#];
    for template in cycles.iter().map(String::as_str).chain(others) {
        assert!(render_within(template, limits.clone()).unwrap_err().is_limit(), "{template}");
    }
}
