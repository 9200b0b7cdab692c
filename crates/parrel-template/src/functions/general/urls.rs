//! `urlParse` and `urlJoin`, by the rules of Go's `net/url`, which are not those of browsers.

use super::bytes::{cut, cut_last};
use crate::{Failure, Library, Map, Text, Value};

// What each part may hold unescaped, besides letters, digits and `-_.~`.
const IN_HOST: &[u8] = b"!$&'()*+,;=:[]<>\"";
const IN_USER: &[u8] = b"$&+,;=";
const IN_PATH: &[u8] = b"$&+,/:;=@";
const IN_FRAGMENT: &[u8] = b"$&+,/:;=?@!()*";

pub fn add(library: &mut Library) {
    library.add("urlParse", |text: Text| {
        let url = Url::parse(&text).ok_or_else(|| Failure::new("unable to parse the URL"))?;
        let parts = [
            ("hostname", hostname(&url.host).to_vec()),
            ("scheme", url.scheme),
            ("host", url.host),
            ("path", url.path),
            ("query", url.query),
            ("opaque", url.opaque),
            ("fragment", url.fragment),
            ("userinfo", url.user.unwrap_or_default()),
        ];
        Ok::<Map, Failure>(parts.into_iter().map(|(name, part)| (name, part.into())).collect())
    });
    library.add("urlJoin", |parts: Map| {
        let part = |name: &str| match parts.get(name.as_bytes()) {
            None => Ok(Vec::new()),
            Some(Value::Text(text)) => Ok(text.to_vec()),
            Some(other) => {
                Err(Failure::new(format!("expected a string as {name}; got {}", other.type_name())))
            }
        };
        let user = match part("userinfo")? {
            user if user.is_empty() => None,
            user => {
                Url::parse(&[b"proto://", &*user, b"@host"].concat())
                    .ok_or_else(|| Failure::new("unable to parse the userinfo"))?
                    .user
            }
        };
        let url = Url {
            scheme: part("scheme")?,
            user,
            host: part("host")?,
            path: part("path")?,
            query: part("query")?,
            opaque: part("opaque")?,
            fragment: part("fragment")?,
        };
        Ok::<_, Failure>(url.text())
    });
}

#[derive(Default)]
struct Url {
    scheme: Vec<u8>,
    /// Escaped, unlike the host, the path and the fragment.
    user: Option<Vec<u8>>,
    host: Vec<u8>,
    path: Vec<u8>,
    query: Vec<u8>,
    opaque: Vec<u8>,
    fragment: Vec<u8>,
}

impl Url {
    fn parse(text: &[u8]) -> Option<Self> {
        let (text, fragment) = cut(text, b'#').unwrap_or((text, b""));
        if text.iter().any(u8::is_ascii_control) {
            return None;
        }
        let (text, query) = cut(text, b'?').unwrap_or((text, b""));
        let (scheme, mut rest) =
            cut(text, b':').filter(|(scheme, _)| is_scheme(scheme)).unwrap_or((b"", text));
        let mut url = Self {
            scheme: scheme.to_ascii_lowercase(),
            query: query.into(),
            fragment: unescape(fragment)?,
            ..Self::default()
        };
        if !scheme.is_empty() && !rest.starts_with(b"/") {
            return Some(Self { opaque: rest.into(), ..url });
        }
        if first_segment(rest).contains(&b':') {
            return None;
        }
        if let Some(after) =
            rest.strip_prefix(b"//").filter(|after| !scheme.is_empty() || !after.starts_with(b"/"))
        {
            let mut host = first_segment(after);
            rest = &after[host.len()..];
            if let Some((user, after)) = cut_last(host, b'@') {
                (url.user, host) = (Some(parse_user(user)?), after);
            }
            url.host = parse_host(host, &url.scheme)?;
        }
        Some(Self { path: unescape(rest)?, ..url })
    }

    fn text(&self) -> Vec<u8> {
        let mut text = self.scheme.clone();
        if !text.is_empty() {
            text.push(b':');
        }
        if self.opaque.is_empty() {
            if !self.host.is_empty()
                || self.user.is_some()
                || !(self.scheme.is_empty() || self.path.is_empty())
            {
                text.extend(b"//");
            }
            text.extend(self.user.iter().flat_map(|user| user.iter().chain(b"@")));
            text.extend(escape(&self.host, IN_HOST));
            let path = if self.path == b"*" { self.path.clone() } else { escape(&self.path, IN_PATH) };
            if !self.host.is_empty() && !first_segment(&path).is_empty() {
                text.push(b'/');
            } else if text.is_empty() && first_segment(&path).contains(&b':') {
                text.extend(b"./");
            }
            text.extend(path);
        }
        text.extend(&self.opaque);
        for (mark, part) in [(b'?', &self.query), (b'#', &escape(&self.fragment, IN_FRAGMENT))] {
            if !part.is_empty() {
                text.push(mark);
                text.extend(part);
            }
        }
        text
    }
}

fn is_scheme(text: &[u8]) -> bool {
    text.first().is_some_and(u8::is_ascii_alphabetic)
        && text.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte))
}

fn first_segment(path: &[u8]) -> &[u8] {
    cut(path, b'/').map_or(path, |(segment, _)| segment)
}

fn is_plain(byte: u8, allowed: &[u8]) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) || allowed.contains(&byte)
}

fn is_port(text: &[u8]) -> bool {
    text.iter().all(u8::is_ascii_digit)
}

fn parse_user(user: &[u8]) -> Option<Vec<u8>> {
    user.iter().all(|byte| is_plain(*byte, b":!$&'()*+,;=%@")).then_some(())?;
    let parts = user.splitn(2, |byte| *byte == b':').map(|part| Some(escape(&unescape(part)?, IN_USER)));
    Some(parts.collect::<Option<Vec<_>>>()?.join(&b':'))
}

fn parse_host(host: &[u8], scheme: &[u8]) -> Option<Vec<u8>> {
    let is_valid = if let Some(inner) = host.strip_prefix(b"[") {
        let (address, port) = cut_last(inner, b']')?;
        let (address, zone) = cut(address, b'%').unwrap_or((address, b"25none"));
        std::str::from_utf8(address).ok()?.parse::<std::net::Ipv6Addr>().is_ok()
            && zone.starts_with(b"25")
            && zone.len() > 2
            && (port.is_empty() || port.strip_prefix(b":").is_some_and(is_port))
    } else {
        // Only a percent sign and what is not ASCII may be escaped.
        let escapes_well = host
            .split(|byte| *byte == b'%')
            .skip(1)
            .all(|code| code.starts_with(b"25") || code.first() >= Some(&b'8'));
        // Databases list several hosts, each with its port.
        let port = if matches!(scheme, b"http" | b"https") { cut(host, b':') } else { cut_last(host, b':') };
        escapes_well && !host.contains(&b'[') && port.is_none_or(|(_, port)| is_port(port))
    };
    let is_allowed = |byte: &u8| !byte.is_ascii() || *byte == b'%' || is_plain(*byte, IN_HOST);
    unescape(host).filter(|_| is_valid && host.iter().all(is_allowed))
}

fn hostname(host: &[u8]) -> &[u8] {
    let name = cut_last(host, b':').filter(|(_, port)| is_port(port)).map_or(host, |(name, _)| name);
    name.strip_prefix(b"[").and_then(|name| name.strip_suffix(b"]")).unwrap_or(name)
}

fn escape(text: &[u8], allowed: &[u8]) -> Vec<u8> {
    let mut escaped = Vec::with_capacity(text.len());
    for &byte in text {
        if is_plain(byte, allowed) {
            escaped.push(byte);
        } else {
            escaped.extend(format!("%{byte:02X}").bytes());
        }
    }
    escaped
}

fn unescape(text: &[u8]) -> Option<Vec<u8>> {
    let mut parts = text.split(|byte| *byte == b'%');
    let mut plain = parts.next()?.to_vec();
    for part in parts {
        let digit = |at: usize| char::from(*part.get(at)?).to_digit(16);
        plain.push(u8::try_from(digit(0)? * 16 + digit(1)?).ok()?);
        plain.extend(&part[2..]);
    }
    Some(plain)
}
