//! SSH keys for pods that log in to each other.
//!
//! They are Ed25519, which takes microseconds to make. An RSA key would hold every other workload up for a tenth of
//! a second. OpenSSH goes by a file's content, so the usual name `id_rsa` works.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::signature::{Ed25519KeyPair, KeyPair as _};

const ALGORITHM: &str = "ssh-ed25519";

/// In OpenSSH's formats.
pub struct KeyPair {
    pub private: String,
    pub public: String,
}

/// Each part after its length.
fn fields(parts: &[&[u8]]) -> Vec<u8> {
    parts.iter().flat_map(|part| (part.len() as u32).to_be_bytes().into_iter().chain(part.iter().copied())).collect()
}

impl KeyPair {
    pub fn from_seed(seed: [u8; 32]) -> Self {
        let pair = Ed25519KeyPair::from_seed_unchecked(&seed).expect("any 32 bytes are a seed");
        let point = pair.public_key().as_ref();
        let public = fields(&[ALGORITHM.as_bytes(), point]);
        // Two equal check words, the key, an empty comment, and padding that counts up to a whole block.
        let mut secret = [&[0; 8], &public[..], &fields(&[&[&seed, point].concat(), b""])].concat();
        secret.extend((1..).take(secret.len().next_multiple_of(8) - secret.len()));
        let header = [&b"openssh-key-v1\0"[..], &fields(&[b"none", b"none", b""]), &1u32.to_be_bytes()].concat();
        let body = STANDARD.encode([header, fields(&[&public, &secret])].concat());
        let lines: Vec<_> = body.as_bytes().chunks(70).map(String::from_utf8_lossy).collect();
        let label = "OPENSSH PRIVATE KEY";
        Self {
            private: format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", lines.join("\n")),
            public: format!("{ALGORITHM} {}\n", STANDARD.encode(public)),
        }
    }
}
