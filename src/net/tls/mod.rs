//! Whom forge trusts over HTTPS: the certificates in `SSL_CERT_FILE`, or else the system's.

mod curves;
mod refusal;
mod verifier;

use std::path::Path;
use std::sync::Arc;

use reqwest::blocking::ClientBuilder;
use rustls::ClientConfig;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

pub(super) use refusal::explain;

use super::NetError;
use verifier::Verifier;

/// Must come before any HTTP client is built.
pub(super) fn install_tls() {
    // It fails only if a provider is installed already.
    curves::provider().install_default().ok();
}

pub(super) fn trusting_file(builder: ClientBuilder, path: &Path) -> Result<ClientBuilder, NetError> {
    let refuse = |why| NetError::Setting {
        name: "SSL_CERT_FILE".to_owned(),
        why,
        hint: "make it name a PEM file of certificate authorities, or unset it",
    };
    let bytes = fs_err::read(path).map_err(|error| refuse(error.to_string()))?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let certificates = CertificateDer::pem_slice_iter(text.as_bytes()).flatten().collect();
    trusting(builder, certificates).ok_or_else(|| refuse(format!("{} holds no certificate", path.display())))
}

#[cfg(target_os = "linux")]
pub(super) fn trusting_system(builder: ClientBuilder) -> Result<ClientBuilder, NetError> {
    trusting(builder, rustls_native_certs::load_native_certs().certs).ok_or_else(|| NetError::Setting {
        name: "this machine's certificates".to_owned(),
        why: "it has none".to_owned(),
        hint: "install the ca-certificates package, or set SSL_CERT_FILE to a PEM file of authorities",
    })
}

/// The client asks the system to judge each certificate.
#[cfg(not(target_os = "linux"))]
pub(super) fn trusting_system(builder: ClientBuilder) -> Result<ClientBuilder, NetError> {
    Ok(builder)
}

fn trusting(builder: ClientBuilder, certificates: Vec<CertificateDer<'static>>) -> Option<ClientBuilder> {
    let provider = Arc::new(curves::provider());
    let verifier = Arc::new(Verifier::new(certificates, provider.clone())?);
    let versions = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions().ok()?;
    let mut config = versions.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Some(builder.tls_backend_preconfigured(config))
}
