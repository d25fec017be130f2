//! What `sslmode` and its files ask of a connection.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{
    WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{
    CertificateDer, PrivateKeyDer, ServerName, SubjectPublicKeyInfoDer, UnixTime,
};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use crate::store::tls;

pub(super) struct Tls {
    pub(super) check: Check,
    /// In place of the system's.
    pub(super) authorities: Option<PathBuf>,
    /// The client's certificate, and its key.
    pub(super) identity: Option<(PathBuf, PathBuf)>,
}

/// What a server's certificate must show.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Check {
    Nothing,
    Authority,
    AuthorityAndName,
}

impl Tls {
    /// The files are read for each connection, so they can be renewed.
    pub(super) fn settings(&self) -> io::Result<ClientConfig> {
        let builder = tls::builder()?;
        let algorithms = builder.crypto_provider().signature_verification_algorithms;
        let authorities = match (self.check, &self.authorities) {
            (Check::Nothing, _) => None,
            (_, None) => Some(tls::authorities()?),
            (_, Some(file)) => {
                let mut store = RootCertStore::empty();
                store.add_parsable_certificates(certificates(file)?);
                Some(Arc::new(store))
            }
        };
        let builder = match authorities {
            Some(authorities) if self.check == Check::AuthorityAndName => {
                builder.with_root_certificates(authorities)
            }
            authorities => builder
                .dangerous()
                .with_custom_certificate_verifier(Arc::new(AnyName { authorities, algorithms })),
        };
        let mut settings = match &self.identity {
            None => builder.with_no_client_auth(),
            Some((certificate, key)) => {
                let key =
                    PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key, error))?;
                builder
                    .with_client_auth_cert(certificates(certificate)?, key)
                    .map_err(io::Error::other)?
            }
        };
        settings.alpn_protocols = vec![b"postgresql".into()];
        Ok(settings)
    }
}

fn certificates(file: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(file)
        .and_then(Iterator::collect)
        .map_err(|error| unreadable(file, error))
}

fn unreadable(file: &Path, error: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("{file:?} cannot be read: {error}"))
}

/// OpenSSL before 3.2 signs certificates of version 1 by default. libpq takes those, and rustls reads one only as an authority's.
fn public_key(
    certificate: &CertificateDer<'_>,
) -> Result<SubjectPublicKeyInfoDer<'static>, rustls::Error> {
    const SEQUENCE: u8 = 0x30;
    let mut store = RootCertStore::empty();
    store.add(certificate.clone())?;
    let contents = &*store.roots[0].subject_public_key_info;
    // The store has taken off the header of DER.
    let header: &[u8] = match (contents.len() as u16).to_be_bytes() {
        [0, length @ ..128] => &[SEQUENCE, length],
        [0, length] => &[SEQUENCE, 0x81, length],
        [high, low] => &[SEQUENCE, 0x82, high, low],
    };
    Ok([header, contents].concat().into())
}

/// Takes a certificate for any name: from these authorities, or with none from anyone.
#[derive(Debug)]
struct AnyName {
    authorities: Option<Arc<RootCertStore>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(authorities) = &self.authorities {
            verify_server_cert_signed_by_trust_anchor(
                &certificate.try_into()?,
                authorities,
                chain,
                now,
                self.algorithms.all,
            )?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let key = public_key(certificate)?;
        verify_tls13_signature_with_raw_key(message, &key, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
