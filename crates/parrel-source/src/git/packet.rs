//! Git's framing: four hexadecimal digits of length, then the content.

use std::io::{self, BufRead, BufReader, Read};

use crate::http::Failure;

pub const FLUSH: &str = "0000";
pub const DELIMITER: &str = "0001";

pub fn line(text: &str) -> String {
    format!("{:04x}{text}\n", text.len() + 5)
}

/// Gives each packet's content to `take`. A whole answer ends with a flush, or with the server's `ERR`.
pub fn read_all(body: &mut dyn Read, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    let (mut body, mut content, mut is_whole) = (BufReader::new(body), Vec::new(), false);
    while !body.fill_buf()?.is_empty() {
        let length = read_length(&mut body)?;
        is_whole = length == 0;
        if length > 4 {
            content.resize(length - 4, 0);
            body.read_exact(&mut content)?;
            take(&content)?;
            if content.starts_with(b"ERR ") {
                return Ok(());
            }
        }
    }
    if is_whole { Ok(()) } else { Err(Failure::passing("the answer is cut short").into()) }
}

/// As [`read_all`], for an answer that is all text.
pub fn read_lines(body: &mut dyn Read, mut take: impl FnMut(&str)) -> io::Result<()> {
    read_all(body, |content| {
        if let Some(message) = content.strip_prefix(b"ERR ") {
            return Err(complaint(message).into());
        }
        take(String::from_utf8_lossy(content).trim_end());
        Ok(())
    })
}

pub fn complaint(message: &[u8]) -> Failure {
    let message = String::from_utf8_lossy(message).trim().escape_debug().to_string();
    Failure::refused(format!("the server says: {message:.200}"))
}

pub fn not_git() -> Failure {
    Failure::refused("the answer is not that of a git server that speaks smart HTTP")
}

/// The lines up to the first flush. It reads no further, so that a conversation can go on.
pub fn read_section(body: &mut dyn Read) -> io::Result<String> {
    let mut text = String::new();
    loop {
        let length = read_length(body)?;
        let mut content = vec![0; length.saturating_sub(4)];
        body.read_exact(&mut content)?;
        match content.strip_prefix(b"ERR ") {
            _ if length == 0 => return Ok(text),
            Some(message) => return Err(complaint(message).into()),
            None => text.extend([String::from_utf8_lossy(&content).trim_end(), "\n"]),
        }
    }
}

fn read_length(body: &mut dyn Read) -> io::Result<usize> {
    let mut digits = [0; 4];
    body.read_exact(&mut digits)?;
    let length = str::from_utf8(&digits).ok().and_then(|digits| usize::from_str_radix(digits, 16).ok());
    Ok(length.ok_or_else(not_git)?)
}
