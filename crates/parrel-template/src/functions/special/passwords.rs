//! Hashes of passwords, derived passwords, and Sprig's AES.

use aes::{
    Aes256,
    cipher::{Array, BlockCipherDecrypt, BlockCipherEncrypt, KeyInit},
};
use base64::Engine;
use ring::hmac;

use super::{
    encoding::{BASE64, from_base64, sha256},
    random::{bytes, generated_text},
};
use crate::{Argument, Failure, FromArgument, Library, Render, Text, Value};

const BCRYPT_STEPS: u64 = 625_000;
const SCRYPT_STEPS: u64 = 2_000_000;
const BLOCK: usize = 16;

pub fn add(library: &mut Library) {
    library.add("bcrypt", |render: &mut Render, password: Text| bcrypt(render, "bcrypt", &password));
    library.add("htpasswd", |render: &mut Render, user: Text, password: Text| {
        if user.contains(&b':') {
            return Ok([b"invalid username: ", &*user].concat());
        }
        bcrypt(render, "htpasswd", &password).map(|hash| [&*user, b":", &hash].concat())
    });
    library.add("derivePassword", derive);
    library.add("encryptAES", |render: &mut Render, password: Text, plain: Text| {
        if plain.is_empty() {
            return Ok(plain);
        }
        let call = format!("encryptAES {} {}", sha256(&password), sha256(&plain));
        let fits = |sealed: &str| {
            let opened = BASE64.decode(sealed).ok().and_then(|sealed| decrypt(&cipher(&password), &sealed));
            opened.is_some_and(|opened| opened == *plain)
        };
        generated_text(render, &call, fits, || {
            Ok(BASE64.encode(encrypt(&cipher(&password), bytes()?, &plain)))
        })
    });
    library.add("decryptAES", |password: Text, text: Text| {
        if text.is_empty() {
            return Ok(Vec::new());
        }
        let plain = from_base64(&text).ok().and_then(|sealed| decrypt(&cipher(&password), &sealed));
        plain.ok_or_else(|| Failure::new("the text was not encrypted with this password"))
    });
}

fn bcrypt(render: &mut Render, name: &str, password: &[u8]) -> Result<Text, Failure> {
    if password.len() > 72 {
        return Ok("failed to encrypt string with bcrypt: bcrypt: password length exceeds 72 bytes".into());
    }
    render.work(BCRYPT_STEPS)?;
    // A hash of another cost could take days to verify.
    let fits = |hash: &str| hash.get(3..7) == Some("$10$") && bcrypt::verify(password, hash).unwrap_or(false);
    generated_text(render, &format!("{name} {}", sha256(password)), fits, || {
        let hash = bcrypt::hash_with_salt(password, 10, bytes()?)
            .map_err(|_| Failure::new("cannot hash the password"))?;
        Ok(hash.format_for_version(bcrypt::Version::TwoA))
    })
}

/// The key is the password itself, cut or filled with zeros.
fn cipher(password: &[u8]) -> Aes256 {
    Aes256::new(&Array::from_fn(|index| password.get(index).copied().unwrap_or(0)))
}

/// CBC with PKCS #7 padding, after the initialisation vector.
fn encrypt(cipher: &Aes256, vector: [u8; BLOCK], plain: &[u8]) -> Vec<u8> {
    let padding = BLOCK - plain.len() % BLOCK;
    let padded = [plain, &vec![padding.to_le_bytes()[0]; padding]].concat();
    let (mut sealed, mut block) = (vector.to_vec(), Array::from(vector));
    for chunk in padded.chunks(BLOCK) {
        block.iter_mut().zip(chunk).for_each(|(byte, plain)| *byte ^= plain);
        cipher.encrypt_block(&mut block);
        sealed.extend(block);
    }
    sealed
}

fn decrypt(cipher: &Aes256, sealed: &[u8]) -> Option<Vec<u8>> {
    let (blocks, []) = sealed.as_chunks::<BLOCK>() else { return None };
    let mut plain = Vec::new();
    for pair in blocks.windows(2) {
        let mut block = Array::from(pair[1]);
        cipher.decrypt_block(&mut block);
        plain.extend(block.iter().zip(pair[0]).map(|(byte, before)| byte ^ before));
    }
    plain.truncate(plain.len().checked_sub((*plain.last()?).into())?);
    Some(plain)
}

/// A `uint32`, which only a literal can be.
struct Counter(u32);

impl FromArgument for Counter {
    fn convert(argument: Argument) -> Result<Self, Failure> {
        match argument.value {
            Value::Int(number) if argument.is_literal => number.try_into().ok().map(Self),
            _ => None,
        }
        .ok_or_else(|| argument.mismatch("uint32"))
    }
}

/// The Master Password algorithm.
#[allow(clippy::needless_pass_by_value, reason = "the library passes arguments by value")]
fn derive(
    render: &mut Render,
    counter: Counter,
    kind: Text,
    password: Text,
    user: Text,
    site: Text,
) -> Result<Vec<u8>, Failure> {
    let shapes = match &*kind {
        b"maximum" => "anoxxxxxxxxxxxxxxxxx axxxxxxxxxxxxxxxxxno",
        b"long" => {
            "CvcvnoCvcvCvcv CvcvCvcvnoCvcv CvcvCvcvCvcvno CvccnoCvcvCvcv CvccCvcvnoCvcv CvccCvcvCvcvno \
             CvcvnoCvccCvcv CvcvCvccnoCvcv CvcvCvccCvcvno CvcvnoCvcvCvcc CvcvCvcvnoCvcc CvcvCvcvCvccno \
             CvccnoCvccCvcv CvccCvccnoCvcv CvccCvccCvcvno CvcvnoCvccCvcc CvcvCvccnoCvcc CvcvCvccCvccno \
             CvccnoCvcvCvcc CvccCvcvnoCvcc CvccCvcvCvccno"
        }
        b"medium" => "CvcnoCvc CvcCvcno",
        b"short" => "Cvcn",
        b"basic" => "aaanaaan aannaaan aaannaaa",
        b"pin" => "nnnn",
        _ => return Ok([b"cannot find password template ", &*kind].concat()),
    };
    render.work(SCRYPT_STEPS)?;
    let scoped =
        |name: &[u8]| [b"com.lyndir.masterpassword", &(name.len() as u64).to_be_bytes()[4..], name].concat();
    let mut key = [0; 64];
    scrypt::Params::new(15, 8, 2)
        .ok()
        .and_then(|cost| scrypt::scrypt(&password, &scoped(&user), &cost, &mut key).ok())
        .ok_or_else(|| Failure::new("cannot derive the key"))?;
    let seed = hmac::sign(
        &hmac::Key::new(hmac::HMAC_SHA256, &key),
        &[scoped(&site), counter.0.to_be_bytes().into()].concat(),
    );
    let (seed, shapes) = (seed.as_ref(), shapes.split(' ').collect::<Vec<_>>());
    let choose = |(class, byte): (char, &u8)| {
        let choices: &[u8] = match class {
            'C' => b"BCDFGHJKLMNPQRSTVWXYZ",
            'v' => b"aeiou",
            'c' => b"bcdfghjklmnpqrstvwxyz",
            'a' => b"AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz",
            'n' => b"0123456789",
            'o' => b"@&%?,=[]_:-+*$#!'^~;()/.",
            _ => b"AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz0123456789!@#$%^&*()",
        };
        choices[usize::from(*byte) % choices.len()]
    };
    Ok(shapes[usize::from(seed[0]) % shapes.len()].chars().zip(&seed[1..]).map(choose).collect())
}
