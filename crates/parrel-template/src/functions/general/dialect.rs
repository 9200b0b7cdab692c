//! Go's regular expressions in the syntax of the regex crate. What Go refuses gives `None`.

const MOST_REPEATS: u32 = 1000;

pub struct Translation {
    pub pattern: String,
    /// The name of each group, from the first. Go allows names that the crate does not, and repeated ones.
    pub names: Vec<String>,
}

enum Escape {
    Rune(char),
    Class(String),
}

struct Translator<'a> {
    rest: &'a str,
    output: String,
    names: Vec<String>,
    /// Where each open group starts in the output.
    groups: Vec<usize>,
    /// Where the last thing that can be repeated starts.
    atom: Option<usize>,
}

pub fn translate(pattern: &str) -> Option<Translation> {
    let mut translator = Translator {
        rest: pattern,
        output: String::new(),
        names: Vec::new(),
        groups: Vec::new(),
        atom: None,
    };
    while !translator.rest.is_empty() {
        translator.step()?;
    }
    translator
        .groups
        .is_empty()
        .then_some(Translation { pattern: translator.output, names: translator.names })
}

fn literal(rune: char) -> String {
    format!(r"\x{{{:x}}}", u32::from(rune))
}

fn number(digits: &str) -> Option<u32> {
    let is_plain =
        digits == "0" || (!digits.starts_with('0') && digits.bytes().all(|digit| digit.is_ascii_digit()));
    (is_plain && !digits.is_empty()).then(|| digits.parse().unwrap_or(u32::MAX))
}

impl<'a> Translator<'a> {
    fn next(&mut self) -> Option<char> {
        let rune = self.rest.chars().next()?;
        self.rest = &self.rest[rune.len_utf8()..];
        Some(rune)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (before, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(before)
    }

    fn atom(&mut self, text: &str) {
        self.atom = Some(self.output.len());
        self.output.push_str(text);
    }

    fn step(&mut self) -> Option<()> {
        if let Some((operator, is_valid)) = self.repetition() {
            self.rest = &self.rest[operator.len()..];
            self.atom.filter(|_| is_valid)?;
            self.output.push_str(operator);
            if self.eat("?") {
                self.output.push('?');
            }
            return self.repetition().is_none().then_some(());
        }
        match self.next()? {
            '(' => self.group()?,
            ')' => {
                self.atom = Some(self.groups.pop()?);
                self.output.push(')');
            }
            '|' => {
                self.atom = None;
                self.output.push('|');
            }
            '[' => {
                let class = self.class()?;
                self.atom(&class);
            }
            '\\' => self.escaped_atom()?,
            rune @ ('.' | '^' | '$') => self.atom(&rune.to_string()),
            rune => self.atom(&literal(rune)),
        }
        Some(())
    }

    /// The operator that comes next, and whether its counts are allowed. Any other brace is text.
    fn repetition(&self) -> Option<(&'a str, bool)> {
        if self.rest.starts_with(['*', '+', '?']) {
            return Some((&self.rest[..1], true));
        }
        let inside = self.rest.strip_prefix('{')?;
        let counts = &inside[..inside.find(|c: char| !c.is_ascii_digit() && c != ',')?];
        inside[counts.len()..].strip_prefix('}')?;
        let (least, most) = counts.split_once(',').unwrap_or((counts, ""));
        let least = number(least)?;
        let most = if most.is_empty() { least } else { number(most)? };
        Some((&self.rest[..counts.len() + 2], least <= most && most <= MOST_REPEATS))
    }

    fn group(&mut self) -> Option<()> {
        let start = self.output.len();
        self.atom = None;
        if self.eat("?P<") || self.eat("?<") {
            let is_word = |name: &&str| {
                !name.is_empty() && name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_')
            };
            let name = self.until(">").filter(is_word)?;
            self.names.push(name.into());
            self.output.push('(');
        } else if self.eat("?") {
            let flags = self.flags()?;
            if self.eat(")") {
                if !flags.is_empty() {
                    self.output.extend(["(?", &flags, ")"]);
                }
                return Some(());
            }
            self.next();
            self.output.extend(["(?", &flags, ":"]);
        } else {
            self.names.push(String::new());
            self.output.push('(');
        }
        self.groups.push(start);
        Some(())
    }

    /// Each flag once, as the crate wants them.
    fn flags(&mut self) -> Option<String> {
        let (flags, rest) = self.rest.split_at(self.rest.find([':', ')'])?);
        self.rest = rest;
        let (on, off) = flags.split_once('-').unwrap_or((flags, ""));
        if flags.ends_with('-') || !on.chars().chain(off.chars()).all(|flag| "imsU".contains(flag)) {
            return None;
        }
        let set = "imsU".chars().filter(|flag| on.contains(*flag) && !off.contains(*flag));
        Some(
            set.chain(
                "-imsU".chars().filter(|flag| off.contains(*flag) || (*flag == '-' && !off.is_empty())),
            )
            .collect(),
        )
    }

    fn escaped_atom(&mut self) -> Option<()> {
        if self.eat("Q") {
            let text = self.until(r"\E").unwrap_or_else(|| std::mem::take(&mut self.rest));
            text.chars().for_each(|rune| self.atom(&literal(rune)));
            return Some(());
        }
        let assertions = [("A", r"\A"), ("z", r"\z"), ("b", r"(?-u:\b)"), ("B", r"(?-u:\B)")];
        let text = match assertions.into_iter().find(|(letter, _)| self.eat(letter)) {
            Some((_, assertion)) => assertion.into(),
            None => match self.escape()? {
                Escape::Rune(rune) => literal(rune),
                Escape::Class(class) => class,
            },
        };
        self.atom(&text);
        Some(())
    }

    fn escape(&mut self) -> Option<Escape> {
        let letter = self.next()?;
        let class = |members: &str, is_negated: bool| {
            Some(Escape::Class(format!("[{}{members}]", if is_negated { "^" } else { "" })))
        };
        let rune = match letter {
            'd' | 'D' => return class("0-9", letter == 'D'),
            's' | 'S' => return class(r"\t\n\f\r\x20", letter == 'S'),
            'w' | 'W' => return class("0-9A-Za-z_", letter == 'W'),
            'p' | 'P' => {
                let name = if self.eat("{") { self.until("}")?.into() } else { self.next()?.to_string() };
                let bare = name.strip_prefix('^').unwrap_or(&name);
                bare.chars().all(|c| c.is_ascii_alphabetic() || "_- ".contains(c)).then_some(())?;
                return class(&format!(r"\p{{{bare}}}"), (letter == 'P') != name.starts_with('^'));
            }
            '0'..='7' => {
                let mut code = letter.to_digit(8)?;
                let more = self.rest.chars().take(2).take_while(|c| c.is_digit(8)).count();
                // A single digit would be a back reference.
                (code == 0 || more > 0).then_some(())?;
                for _ in 0..more {
                    code = code * 8 + self.next()?.to_digit(8)?;
                }
                char::from_u32(code)?
            }
            'x' => {
                let digits = if self.eat("{") {
                    self.until("}")?.into()
                } else {
                    String::from_iter([self.next()?, self.next()?])
                };
                char::from_u32(u32::from_str_radix(&digits, 16).ok().filter(|_| !digits.starts_with('+'))?)?
            }
            'a' => '\x07',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            _ if letter.is_ascii() && !letter.is_ascii_alphanumeric() => letter,
            _ => return None,
        };
        Some(Escape::Rune(rune))
    }

    fn member(&mut self) -> Option<Escape> {
        match self.next()? {
            '\\' => self.escape(),
            rune => Some(Escape::Rune(rune)),
        }
    }

    /// Every character is spelled out, since `&&`, `--`, `~~` and `[` mean something to the crate.
    fn class(&mut self) -> Option<String> {
        const NAMED: [&str; 14] = [
            "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct",
            "space", "upper", "word", "xdigit",
        ];
        let mut class = String::from(if self.eat("^") { "[^" } else { "[" });
        loop {
            if let Some((name, rest)) = self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]")) {
                NAMED.contains(&name.strip_prefix('^').unwrap_or(name)).then_some(())?;
                class.extend(["[:", name, ":]"]);
                self.rest = rest;
            } else {
                match self.member()? {
                    Escape::Class(members) => class.push_str(&members),
                    Escape::Rune(low) if !self.rest.starts_with("-]") && self.eat("-") => {
                        let Escape::Rune(high) = self.member()? else { return None };
                        class.extend([&literal(low), "-", &literal(high)]);
                    }
                    Escape::Rune(rune) => class.push_str(&literal(rune)),
                }
            }
            if self.eat("]") {
                return Some(class + "]");
            }
        }
    }
}
