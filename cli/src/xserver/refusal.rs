//! Why a request is not carried out.

use crate::http::Status;

/// A status, and the text of `error`.
#[derive(Debug, PartialEq)]
pub struct Refusal(pub Status, pub String);

impl Refusal {
    pub fn bad(why: impl Into<String>) -> Self {
        Self(Status::BAD_REQUEST, why.into())
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        Self(Status::INTERNAL_SERVER_ERROR, format!("{error:#}"))
    }
}

impl From<std::io::Error> for Refusal {
    fn from(error: std::io::Error) -> Self {
        let is_refused = error.kind() == std::io::ErrorKind::PermissionDenied;
        Self(if is_refused { Status::FORBIDDEN } else { Status::INTERNAL_SERVER_ERROR }, error.to_string())
    }
}
