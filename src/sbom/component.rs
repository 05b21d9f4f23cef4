//! A CycloneDX component.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use crate::digest::{Algorithm, Checksum};
use crate::source::Purl;

#[derive(Default, Serialize)]
pub(super) struct Component {
    /// Empty until the component is complete.
    #[serde(rename = "bom-ref")]
    pub reference: String,
    #[serde(rename = "type")]
    kind: &'static str,
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    purl: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    hashes: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    licenses: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    properties: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub components: Vec<Component>,
}

impl Component {
    pub fn new(kind: &'static str, name: &str, version: Option<&str>) -> Self {
        Self { kind, name: name.to_owned(), version: version.map(str::to_owned), ..Self::default() }
    }

    pub fn described(self, description: Option<&str>) -> Self {
        Self { description: description.map(str::to_owned), ..self }
    }

    pub fn located(self, purl: Purl) -> Self {
        Self { purl: Some(purl.to_string()), ..self }
    }

    pub fn hashed(mut self, hash: &Checksum) -> Self {
        let algorithm = match hash.algorithm() {
            Algorithm::Sha1 => "SHA-1",
            Algorithm::Sha256 => "SHA-256",
            Algorithm::Sha512 => "SHA-512",
        };
        self.hashes.push(json!({ "alg": algorithm, "content": hash.hex() }));
        self
    }

    /// As an SPDX expression if it is one, and otherwise as a name.
    pub fn licensed(mut self, licence: Option<&str>) -> Self {
        let mode = spdx::ParseMode { allow_deprecated: true, ..spdx::ParseMode::STRICT };
        let choice = |text: &str| match spdx::Expression::parse_mode(text, mode) {
            Ok(_) => json!({ "expression": text }),
            Err(_) => json!({ "license": { "name": text } }),
        };
        self.licenses.extend(licence.map(str::trim).filter(|text| !text.is_empty()).map(choice));
        self
    }

    pub fn property(mut self, name: &str, value: impl ToString) -> Self {
        self.properties.push(json!({ "name": format!("forge:{name}"), "value": value.to_string() }));
        self
    }

    /// Completes a recipe. Two recipes can hold one package, so its id depends on its holder's.
    pub fn holding(self, components: Vec<Self>) -> Self {
        let mut whole = Self { components, ..self }.named_within("recipe");
        let named = whole.components.drain(..).map(|component| component.named_within(&whole.reference));
        let distinct: BTreeMap<_, _> = named.map(|component| (component.reference.clone(), component)).collect();
        Self { components: distinct.into_values().collect(), ..whole }
    }

    pub fn named_within(self, scope: &str) -> Self {
        let digest = blake3::hash(json!([scope, self]).to_string().as_bytes());
        Self { reference: format!("{}-{}", self.name, &digest.to_hex()[..16]), ..self }
    }
}
