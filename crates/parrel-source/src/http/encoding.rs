//! `Content-Encoding`. An object store sends the one that a file was stored with, whatever it is asked for.

use std::io::{self, Read};

use flate2::read::MultiGzDecoder;
use reqwest::header::{self, HeaderMap};

use super::Bounded;
use crate::format::{TAR_BLOCK, is_gzip, is_tar};

/// Enough compressed bytes for a tar header.
const HEAD: u64 = 8 << 10;

/// One that cannot be undone here. A name that is no compression, such as `utf-8`, is a server's slip and ignored.
pub fn unreadable(headers: &HeaderMap) -> Option<&'static str> {
    ["br", "zstd", "deflate", "compress"].into_iter().find(|name| has(headers, name))
}

/// The file that `body` stands for, of at most `most` bytes.
pub fn decoded<'a>(
    headers: &HeaderMap,
    mut body: impl Read + 'a,
    most: u64,
) -> io::Result<Box<dyn Read + 'a>> {
    if !has(headers, "gzip") && !has(headers, "x-gzip") {
        return Ok(Box::new(body));
    }
    let (mut head, mut inner) = (Vec::new(), Vec::new());
    body.by_ref().take(HEAD).read_to_end(&mut head)?;
    // Damage shows again when the whole is read.
    let _ = MultiGzDecoder::new(head.as_slice()).take(TAR_BLOCK as u64).read_to_end(&mut inner);
    // Some servers say this of every `.tgz`, whose digest is that of the compressed bytes.
    let is_encoded = is_gzip(&head) && !is_tar(&inner);
    let whole = io::Cursor::new(head).chain(body);
    Ok(if is_encoded { Box::new(Bounded::new(MultiGzDecoder::new(whole), most)) } else { Box::new(whole) })
}

fn has(headers: &HeaderMap, name: &str) -> bool {
    let values = headers.get_all(header::CONTENT_ENCODING).iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).any(|one| one.trim().eq_ignore_ascii_case(name))
}
