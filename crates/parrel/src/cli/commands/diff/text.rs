//! A preview for a terminal, and the parts that other forms share with it.

use std::fmt::Write;

use parrel_engine::inspect::{Action, Change, Preview};
use parrel_manifest::yaml;
use similar::{ChangeTag, TextDiff};

use crate::cli::style::{Colour, Painter};

const CONTEXT_LINES: usize = 3;

fn heading(change: &Change) -> (Colour, &'static str, &'static str) {
    match change.action {
        Action::Create => (Colour::Green, "+", "created"),
        Action::Adopt => (Colour::Yellow, "~", "adopted"),
        Action::Replace => (Colour::Red, "±", "deleted and made again"),
        Action::Delete => (Colour::Red, "-", "deleted"),
        Action::Keep => (Colour::Faint, "•", "no longer wanted, but kept"),
        Action::Move => (Colour::Faint, "→", "moved"),
        Action::RunHook => (Colour::Yellow, ">", "run as a hook"),
        Action::Refuse => (Colour::Red, "!", "refused"),
        _ => (Colour::Yellow, "~", "changed"),
    }
}

/// Such as `changed; its Pods restart`.
pub fn outcome(change: &Change) -> String {
    let notes =
        [Some(heading(change).2), change.note.as_deref(), change.restarts.then_some("its Pods restart")];
    notes.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

/// Such as `2 changed, 1 deleted`.
pub fn summary<'a>(changes: impl IntoIterator<Item = &'a Change>) -> String {
    let mut counts = Vec::<(&str, usize)>::new();
    for (.., verb) in changes.into_iter().map(heading) {
        match counts.iter_mut().find(|(known, _)| *known == verb) {
            Some((_, count)) => *count += 1,
            None => counts.push((verb, 1)),
        }
    }
    let counts: Vec<_> = counts.iter().map(|(verb, count)| format!("{count} {verb}")).collect();
    if counts.is_empty() { "no change".into() } else { counts.join(", ") }
}

pub fn verdict(preview: &Preview) -> String {
    match (&preview.refusal, preview.is_removed) {
        (Some(_), _) if preview.changes.is_empty() => "refused".into(),
        (_, true) => format!("uninstalled; {}", summary(&preview.changes)),
        _ => summary(&preview.changes),
    }
}

pub fn is_quiet(preview: &Preview) -> bool {
    preview.changes.is_empty() && preview.refusal.is_none()
}

/// The lines that differ among those around them, each with its mark. A gap has none. What is deleted is not worth
/// reading whole.
pub fn lines(change: &Change) -> Vec<(Option<char>, String)> {
    let sides =
        [&change.before, &change.after].map(|side| side.as_ref().filter(|_| change.action != Action::Delete));
    let [before, after] = sides.map(|side| side.map(yaml::to_string).unwrap_or_default());
    let (diff, mut lines) = (TextDiff::from_lines(&before, &after), Vec::new());
    for (index, group) in diff.grouped_ops(CONTEXT_LINES).iter().enumerate() {
        lines.extend((index > 0).then(|| (None, "...".into())));
        for line in group.iter().flat_map(|operation| diff.iter_changes(operation)) {
            let mark = match line.tag() {
                ChangeTag::Equal => ' ',
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
            };
            lines.push((Some(mark), line.value().trim_end().into()));
        }
    }
    lines
}

/// In a tree, the children that do not change are only counted.
pub fn show(previews: &[Preview], painter: Painter) -> String {
    let mut text = String::new();
    for preview in previews.iter().filter(|it| it.parent.is_none() || !is_quiet(it)) {
        for change in &preview.changes {
            let (colour, mark, _) = heading(change);
            let _ = writeln!(
                text,
                "{}",
                painter.paint(colour, &format!("{mark} {} ({})", change.id, outcome(change)))
            );
            for (mark, line) in lines(change) {
                let colour = match mark {
                    Some('-') => Colour::Red,
                    Some('+') => Colour::Green,
                    _ => Colour::Faint,
                };
                let _ =
                    writeln!(text, "  {}", painter.paint(colour, &format!("{} {line}", mark.unwrap_or(' '))));
            }
        }
        let _ = writeln!(
            text,
            "{}",
            painter.paint(Colour::Bold, &format!("{}: {}", preview.resource, verdict(preview)))
        );
    }
    if previews.iter().any(|it| it.parent.is_some()) {
        let (changing, all) = (
            previews.iter().filter(|it| !is_quiet(it)).count(),
            summary(previews.iter().flat_map(|it| &it.changes)),
        );
        let _ = writeln!(
            text,
            "{}",
            painter.paint(Colour::Bold, &format!("In {changing} of {} resources: {all}", previews.len()))
        );
    }
    text
}
