use serde_json::{Value, json};

use super::*;
use crate::output::yaml_documents;

#[track_caller]
fn read(text: &str) -> Value {
    let manifests = Manifests::parse(text);
    assert_eq!(manifests.faults, []);
    manifests.objects.iter().map(Node::to_json).collect()
}

#[test]
fn words_mean_what_they_mean_to_kubectl() {
    let cases = [
        ("[yes, N, on, oN, ~, 'no', !!str 1, !!int '2']", json!([true, false, true, "oN", null, "no", "1", 2])),
        ("[0755, 0o17, 0x1F, -0b11, 1_000, 089, +7]", json!([493, 15, 31, -3, 1000, 89, 7])),
        ("[4.0, 1e3, .5, 3.5.7, 1e, 1:30, 2026-01-01]", json!([4, 1000, 0.5, "3.5.7", "1e", "1:30", "2026-01-01"])),
        ("[-inf, +nan, 0x, ++1, _1, 1e999]", json!(["-inf", "+nan", "0x", "++1", "_1", "1e999"])),
        ("{y: a, 010: b}", json!({"true": "a", "8": "b"})),
        ("a: |\n  b", json!({"a": "b"})),
    ];
    for (text, expected) in cases {
        assert_eq!(read(text)[0], expected, "{text}");
    }
}

#[test]
fn merges_apply_in_the_order_written() {
    let text = "a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2}\nc: {p: 0, <<: [*a, *b], r: 3}\nd: {'<<': 4}";
    assert_eq!(read(text)[0]["c"], json!({"p": 1, "q": 1, "r": 3}));
    assert_eq!(read(text)[0]["d"], json!({"<<": 4}));
}

#[test]
fn documents_lists_and_json_streams_give_their_objects_with_lines() {
    let cases = [
        ("---\n# nothing\n---\na: 1\n---\n\na: 2\n...\n", [4, 7]),
        ("kind: List\nitems:\n- a: 1\n- kind: PodList\n  items: [{a: 2}]\n", [3, 5]),
        ("{\n\t\"a\":1\n}\n{\"a\": 2}\n", [2, 4]),
        ("a: 1\r\n---\r\na: 2\r\n", [1, 3]),
    ];
    for (text, lines) in cases {
        assert_eq!(read(text), json!([{"a": 1}, {"a": 2}]), "{text}");
        let objects = Manifests::parse(text).objects;
        assert_eq!(objects.iter().map(|object| object.line_of(&"a.absent".into())).collect::<Vec<_>>(), lines);
    }
    assert_eq!(read(r#"{"a": "\ud83d\ude00\/"}"#), json!([{"a": "😀/"}]));
}

#[test]
fn faults_give_their_line() {
    let doubling = |level: usize| format!("a{0}: &a{0} [*a{level}, *a{level}]\n", level + 1);
    let bomb = format!("a0: &a0 {}\n{}", "x".repeat(1 << 20), (0..40).map(doubling).collect::<String>());
    let tower = format!("a: &a {0}{1}\nb: {0}*a{1}", "[".repeat(60), "]".repeat(60));
    let cases = [
        ("a: 1\nb: 2\na: 3", 3, r#"the key "a" repeats that of line 1"#),
        ("a: 1\nb: c: d", 2, "not valid YAML"),
        ("a:\n  b: *c", 2, "not valid YAML"),
        ("a: &a\n  b: *a", 2, "inside its own anchor"),
        ("a:\n  <<: b", 2, r#"`<<` merges the string "b""#),
        ("a: 1\nb: {{ .Values.b }}", 2, "this key is a map"),
        ("a: -.inf", 1, "JSON can't hold"),
        ("kind: List\nitems: 3", 2, "`items` is the number 3"),
        (&"- ".repeat(200), 1, "levels deep"),
        (&tower, 2, "levels deep"),
        (&bomb, 7, "over 128 MiB"),
    ];
    for (text, line, message) in cases {
        let faults = Manifests::parse(text).faults;
        let fits = |fault: &Fault| fault.line == Some(line) && fault.message.contains(message);
        assert!(matches!(&faults[..], [fault] if fits(fault)), "{message}: {faults:?}");
    }
}

#[test]
fn slips_from_copying_are_named() {
    let cases = [("```yaml\na: 1", "Markdown"), ("a:\u{a0}1\nb: 2", "no-break"), ("// c\n{\n\"a\": 1}", "`//`")];
    for (text, hint) in cases {
        let faults = Manifests::parse(text).faults;
        assert!(faults[0].hint.contains(hint), "{faults:?}");
    }
}

#[test]
fn text_is_utf_8_or_marked_utf_16() {
    for bytes in [&b"\xc3\xa9"[..], b"\xef\xbb\xbf\xc3\xa9", b"\xff\xfe\xe9\x00", b"\xfe\xff\x00\xe9"] {
        assert_eq!(decode(bytes).unwrap(), "é");
    }
    for bytes in [&b"a\n\xe9\n"[..], b"a\nb\0"] {
        assert_eq!(decode(bytes).unwrap_err().line, Some(2));
    }
}

#[test]
fn what_is_printed_reads_back_the_same() {
    let pieces = ["", "a", " ", "\n", "\t", "\r", "#", ":", "-", "'", "\"", "\\", "0", "no", "---", "\u{85}", "é"];
    for [a, b, c] in pieces.iter().flat_map(|a| pieces.iter().flat_map(move |b| pieces.map(|c| [*a, *b, c]))) {
        let text = format!("{a}{b}{c}");
        let document = json!({&text: [&text], "last": &text});
        assert_eq!(read(&yaml_documents(std::slice::from_ref(&document)))[0], document);
    }
}
