//! Other projects' CRDs and examples, and how ours compare.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use oarlock_core::object::{items, text};
use oarlock_core::schema::of_objects;
use serde_json::Value;

use crate::OARLOCK;
use crate::stage::yaml;

pub fn yaml_files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        entries.flat_map(|path| if path.is_dir() { yaml_files(&path) } else { vec![path] }).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "yaml"));
    files.sort();
    files
}

pub fn oarlock_crds() -> String {
    String::from_utf8(Command::new(OARLOCK).arg("crds").output().unwrap().stdout).unwrap()
}

/// Each way in which `ours` would refuse or prune a value that `theirs` stores.
fn narrowings(ours: &Value, theirs: &Value, at: &str, found: &mut Vec<String>) {
    let mut note = |what: String| found.push(format!("{at}: {what}"));
    if ours.is_null() {
        return note("missing".into());
    }
    if ours["x-kubernetes-preserve-unknown-fields"] == true && ours["properties"].is_null() {
        return;
    }
    let (keeps_all, int_or_string) = ("x-kubernetes-preserve-unknown-fields", "x-kubernetes-int-or-string");
    for keyword in ["type", int_or_string].into_iter().filter(|keyword| ours[keyword] != theirs[keyword]) {
        note(format!("{keyword} is {}, not {}", ours[keyword], theirs[keyword]));
    }
    for keyword in
        [keeps_all, "nullable"].into_iter().filter(|keyword| theirs[keyword] == true && ours[keyword] != true)
    {
        note(format!("lacks {keyword}"));
    }
    let limits = ["minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"];
    for keyword in limits
        .into_iter()
        .filter(|keyword| !ours[keyword].is_null() && ours[keyword].as_f64() != theirs[keyword].as_f64())
    {
        note(format!("{keyword} is {}", ours[keyword]));
    }
    if ours["format"] == "int32" && theirs["format"] != "int32" {
        note("has fewer bits".into());
    }
    if ours["enum"].is_array()
        && (theirs["enum"].is_null() || items(&theirs["enum"]).iter().any(|it| !items(&ours["enum"]).contains(it)))
    {
        note(format!("allows only {}", ours["enum"]));
    }
    for name in items(&ours["required"]).iter().filter(|name| !items(&theirs["required"]).contains(name)) {
        note(format!("requires {name}"));
    }
    for (name, field) in theirs["properties"].as_object().into_iter().flatten() {
        narrowings(&ours["properties"][name], field, &format!("{at}.{name}"), found);
    }
    for keyword in ["items", "additionalProperties"].into_iter().filter(|keyword| theirs[keyword].is_object()) {
        narrowings(&ours[keyword], &theirs[keyword], &format!("{at}[]"), found);
    }
}

/// The narrowings of ours, for each CRD in `folder` whose file's name has `part` in it.
pub fn compare(folder: &Path, part: &str, count: usize) -> Vec<String> {
    let ours: Vec<_> = oarlock_crds().split("\n---\n").map(yaml).collect();
    let mut files = yaml_files(folder);
    files.retain(|file| file.file_name().unwrap().to_string_lossy().contains(part));
    assert_eq!(files.len(), count);
    let mut found = Vec::new();
    for file in files {
        let theirs = yaml(&fs::read_to_string(file).unwrap());
        let ours = ours.iter().find(|crd| crd["metadata"]["name"] == theirs["metadata"]["name"]).unwrap();
        for pointer in ["/spec/names", "/spec/scope", "/spec/versions/0/name", "/spec/versions/0/subresources"] {
            assert_eq!(ours.pointer(pointer), theirs.pointer(pointer));
        }
        narrowings(of_objects(ours), of_objects(&theirs), text(&theirs["spec"]["names"]["kind"]), &mut found);
    }
    found
}
