//! Java's properties files, in UTF-8 as Spark reads them.

use std::str::Chars;

/// One line for each entry, whatever its text holds.
pub fn write<'a>(entries: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let mut file = String::with_capacity(4096);
    for (key, value) in entries {
        escape(&mut file, key, true);
        file.push('=');
        escape(&mut file, value, false);
        file.push('\n');
    }
    file
}

fn escape(file: &mut String, text: &str, is_key: bool) {
    for (at, c) in text.char_indices() {
        match c {
            '\t' => file.push_str("\\t"),
            '\n' => file.push_str("\\n"),
            '\r' => file.push_str("\\r"),
            '\x0c' => file.push_str("\\f"),
            '\\' | '=' | ':' | '#' | '!' => file.extend(['\\', c]),
            ' ' if is_key || at == 0 => file.push_str("\\ "),
            _ => file.push(c),
        }
    }
}

const BLANKS: [char; 3] = [' ', '\t', '\x0c'];

/// The entries in their order. As in Java, any text is a valid file.
pub fn read(file: &str) -> Vec<(String, String)> {
    let file = file.replace("\r\n", "\n");
    let mut lines = file.split(['\n', '\r']).map(|line| line.trim_start_matches(BLANKS));
    let mut entries = Vec::new();
    while let Some(mut line) = lines.find(|line| !line.is_empty() && !line.starts_with(['#', '!'])) {
        let mut joined = String::new();
        while (line.len() - line.trim_end_matches('\\').len()) % 2 == 1 {
            joined.push_str(&line[..line.len() - 1]);
            line = lines.next().unwrap_or_default();
        }
        joined.push_str(line);
        entries.push(entry(&joined));
    }
    entries
}

fn entry(line: &str) -> (String, String) {
    let mut escaped = false;
    let ends_key = |c: char| {
        let ends = !escaped && (c == '=' || c == ':' || BLANKS.contains(&c));
        escaped = !escaped && c == '\\';
        ends
    };
    let (key, rest) = line.split_at(line.find(ends_key).unwrap_or(line.len()));
    let rest = rest.trim_start_matches(BLANKS);
    (unescape(key), unescape(rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start_matches(BLANKS)))
}

fn unescape(text: &str) -> String {
    // By way of UTF-16, since `\u` spells a character beyond the basic plane as two halves.
    let mut units = Vec::with_capacity(text.len());
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        let plain = match (c == '\\').then(|| chars.next()).flatten() {
            Some('t') => '\t',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('f') => '\x0c',
            Some('u') if let Some(unit) = code_unit(&mut chars) => {
                units.push(unit);
                continue;
            }
            other => other.unwrap_or(c),
        };
        units.extend_from_slice(plain.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16_lossy(&units)
}

fn code_unit(chars: &mut Chars) -> Option<u16> {
    let (digits, rest) = chars.as_str().split_at_checked(4)?;
    let unit = u16::from_str_radix(digits, 16).ok()?;
    *chars = rest.chars();
    Some(unit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        let texts = ["", " a b ", "a=b:c", "#x", "!x", "a\nspark.master=local", "\r\n", "\\", "\\u0041", "é\t\x0c🚣"];
        for key in texts {
            for value in texts {
                let file = write([(key, value)]);
                assert_eq!(file.matches(['\n', '\r']).count(), 1, "{file:?}");
                assert_eq!(read(&file), [(key.to_owned(), value.to_owned())], "{file:?}");
            }
        }
    }

    #[test]
    fn files_written_by_hand_read_as_in_java() {
        let file = "# note \\\n a.b   one two\r\n\nc = 1,\\\n    2\n! note\nd:\\u00e9\\ud83d\\udea3\ne\nf==x\\";
        let expected = [("a.b", "one two"), ("c", "1,2"), ("d", "é🚣"), ("e", ""), ("f", "=x")];
        assert_eq!(read(file), expected.map(|(key, value)| (key.to_owned(), value.to_owned())));
    }
}
