//! Kubernetes' `AdmissionReview`. Objects stay plain JSON, so that fields of later versions pass through.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::{Map, Value, json};

/// What the API server asks.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Review {
    uid: String,
    #[serde(default)]
    pub namespace: String,
    /// A pod, or a controller: something that makes pods from a template.
    pub object: Value,
    /// Only for an update.
    pub old_object: Option<Value>,
}

pub enum Verdict {
    Allow,
    Becomes(Value),
    Warn(Vec<String>),
    Refuse(String),
}

impl Review {
    pub fn read(body: &[u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Envelope {
            request: Review,
        }
        serde_json::from_slice(body).map(|envelope: Envelope| envelope.request)
    }

    pub fn kind(&self) -> &str {
        text(&self.object["kind"])
    }

    pub fn is_of_pod(&self) -> bool {
        self.kind() == "Pod"
    }

    /// The metadata of the pod, or of the pods that the controller makes.
    pub fn pod_metadata(&self) -> Metadata<'_> {
        let job = self.object["spec"].get("jobTemplate").unwrap_or(&self.object);
        Metadata::of(if self.is_of_pod() { &self.object } else { &job["spec"]["template"] })
    }

    pub fn answer(&self, verdict: Verdict) -> Value {
        let mut response = match verdict {
            Verdict::Allow => json!({"allowed": true}),
            Verdict::Becomes(object) => {
                let patch = BASE64_STANDARD.encode(json_patch::diff(&self.object, &object).to_string());
                json!({"allowed": true, "patchType": "JSONPatch", "patch": patch})
            }
            Verdict::Warn(warnings) => json!({"allowed": true, "warnings": warnings}),
            Verdict::Refuse(why) => json!({"allowed": false, "status": {"message": why}}),
        };
        response["uid"] = self.uid.as_str().into();
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    }
}

#[derive(Clone, Copy)]
pub struct Metadata<'a> {
    pub labels: &'a Value,
    pub annotations: &'a Value,
}

impl<'a> Metadata<'a> {
    pub fn of(object: &'a Value) -> Self {
        Self { labels: &object["metadata"]["labels"], annotations: &object["metadata"]["annotations"] }
    }

    pub fn label(self, key: &str) -> Option<&'a str> {
        self.labels[key].as_str()
    }

    pub fn annotation(self, key: &str) -> Option<&'a str> {
        self.annotations[key].as_str()
    }

    /// As a label or as an annotation.
    pub fn has(self, key: &str) -> bool {
        self.label(key).or(self.annotation(key)).is_some()
    }
}

/// Kubernetes leaves out what is empty, so these three take a missing value for an empty one.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn keys(map: &Value) -> impl Iterator<Item = &str> {
    map.as_object().into_iter().flat_map(Map::keys).map(String::as_str)
}
