//! Why a certificate was refused, and what would mend it.

use std::error::Error;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustls::CertificateError;
use rustls::pki_types::UnixTime;

use super::verifier::is_marked_as_authority;
use crate::report::{Message, message};

/// `None` if the error is not about a certificate. `file` is the one that `SSL_CERT_FILE` names.
pub(in crate::net) fn explain(error: &(dyn Error + 'static), file: Option<&Path>) -> Option<Message> {
    if let Some(rustls::Error::InvalidCertificate(fault)) = error.downcast_ref() {
        return Some(describe(fault, file));
    }
    // An `io::Error`'s `source` skips the error that it wraps.
    let wrapped = error.downcast_ref::<std::io::Error>().and_then(|error| error.get_ref());
    explain(wrapped.map(|inner| inner as &(dyn Error + 'static)).or(error.source())?, file)
}

fn describe(fault: &CertificateError, file: Option<&Path>) -> Message {
    let trust = |what: &str| match file {
        Some(file) => format!("add {what} to {}, which replaces the system's certificates", file.display()),
        None => format!("set SSL_CERT_FILE to a PEM file that holds {what}"),
    };
    let date = |time: &UnixTime| {
        let time = SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(time.as_secs()));
        humantime::format_rfc3339_seconds(time.unwrap_or(SystemTime::UNIX_EPOCH))
    };
    let clock = "check this machine's clock; if it is right, the server needs a new certificate";
    match fault {
        CertificateError::UnknownIssuer => message!("no trusted authority signed it")
            .hint(format!("if your network has its own authority, {}", trust("its certificate")))
            .hint("check that the server sends its intermediate certificates"),
        _ if is_marked_as_authority(fault) => {
            message!("it is marked as an authority (CA:TRUE), and is not a trusted one")
                .hint(format!("if you know it to be the server's, {}", trust("that very certificate")))
        }
        CertificateError::ExpiredContext { not_after, .. } => message!("it expired at {}", date(not_after)).hint(clock),
        CertificateError::NotValidYetContext { not_before, .. } => {
            message!("it is not valid before {}", date(not_before)).hint(clock)
        }
        CertificateError::Expired | CertificateError::NotValidYet => message!("it is not valid today").hint(clock),
        CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => message!("{fault}")
            .hint("use a name from its subjectAltName, or have this one added there; the common name does not count"),
        CertificateError::UnsupportedSignatureAlgorithmContext { .. }
        | CertificateError::UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            message!("it is signed with a key or a hash that forge does not accept")
                .hint("have it issued with RSA, P-256, P-384, P-521 or Ed25519, and with SHA-256, SHA-384 or SHA-512")
        }
        CertificateError::BadSignature => message!("its signature is not that of the trusted authority that it names")
            .hint(format!("if that authority has a new key, {}", trust("its new certificate")))
            .hint("an RSA key needs 2048 bits or more"),
        _ => message!("{fault}").hint("the server needs a new certificate, of X.509 version 3 and for TLS servers"),
    }
}
