//! The certificate of a server that speaks TLS.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// Two files in PEM. They are read for each connection, so a renewed certificate needs no restart.
pub struct Identity {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Identity {
    pub(super) fn acceptor(&self) -> anyhow::Result<TlsAcceptor> {
        let (certificate, key) = (self.certificate.display(), self.key.display());
        let chain = CertificateDer::pem_file_iter(&self.certificate)
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .and_then(|chain| if chain.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(chain) })
            .with_context(|| format!("cannot read a certificate in PEM from {certificate}"))?;
        let secret = PrivateKeyDer::from_pem_file(&self.key)
            .with_context(|| format!("cannot read a private key in PEM from {key}"))?;
        #[expect(
            deprecated,
            reason = "`ring` has no post-quantum key exchange; Cargo.toml says why it is used"
        )]
        let provider = ring::default_provider();
        let config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, secret)
            .with_context(|| format!("cannot use the key in {key} with the certificate in {certificate}"))?;
        Ok(Arc::new(config).into())
    }
}
