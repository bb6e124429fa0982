//! The URL formats of Ingresses.

use super::Application;

pub struct Url {
    /// With a scheme, as the status shows it.
    pub address: String,
    /// Without a port, which neither an Ingress nor an HTTPRoute can name.
    pub host: String,
    pub path: String,
}

impl Url {
    /// Fills in `{{$appName}}`, `{{$appNamespace}}` and `{{$appId}}`.
    pub fn from_format(format: &str, app: &Application, app_id: &str) -> Self {
        let mut pieces = format.split("{{");
        let mut address = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (variable, rest) = piece.split_once("}}").unwrap_or_default();
            address.extend(match variable.trim() {
                "$appName" => [&app.meta.key.name, rest],
                "$appNamespace" => [&app.meta.key.namespace, rest],
                "$appId" => [app_id, rest],
                _ => ["{{", piece],
            });
        }
        if !address.contains("://") {
            address.insert_str(0, "http://");
        }
        let location = address.split_once("://").unwrap_or_default().1.split(['?', '#']).next().unwrap_or_default();
        let (authority, path) = location.split_at(location.find('/').unwrap_or(location.len()));
        let host = authority.split(':').next().unwrap_or_default();
        Self { host: host.to_owned(), path: path.to_owned(), address }
    }

    /// The path, if the server sits below one, which a proxy must then strip.
    pub fn prefix(&self) -> Option<&str> {
        Some(self.path.trim_end_matches('/')).filter(|prefix| !prefix.is_empty())
    }
}
