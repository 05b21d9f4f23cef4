//! Derives the JSON Schemas in `schemas/`, which forge embeds. They are for editors, and so in
//! draft 7. After a change to a key, `FORGE_WRITE_SCHEMAS=1 cargo test --lib schema` rewrites them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::path::Path;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value as Json, json};

use super::keys::{FIXED, Keys};
use super::tables::RecipeTable;
use super::values::{Bytes, VariableName};
use super::{Globs, Value};
use crate::document::{Given, List, Text};
use crate::platform::{Arch, Os, Platform};

/// The schema of a type that reads itself. It is written out wherever the type is used.
macro_rules! schema {
    ($type:ty $(where $parameter:ident)?, |$generator:pat_param| $schema:expr) => {
        impl$(<$parameter: JsonSchema>)? JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }

            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                $schema
            }
        }
    };
}

pub(super) struct OneOrMany<T>(PhantomData<T>);
pub(super) struct Matrix;
/// A recipe less its fixed keys, which [`recipe`] defines.
pub(super) struct Conditional;

schema!(Given<T> where T, |generator| generator.subschema_for::<T>());
schema!(OneOrMany<T> where T, |generator| one_or_many(generator.subschema_for::<T>().into()));
schema!(List, |generator| generator.subschema_for::<Vec<String>>());
schema!(Globs, |generator| generator.subschema_for::<Vec<String>>());
schema!(VariableName, |generator| generator.subschema_for::<String>());
schema!(Text, |generator| generator.subschema_for::<Value>());
schema!(Bytes, |_| json_schema!({ "type": ["string", "integer"] }));
schema!(Value, |_| {
    let types = ["string", "integer", "boolean", "array"];
    json_schema!({ "type": types, "items": { "type": types } })
});
schema!(Platform, |_| {
    let names = |name: fn(Arch) -> &'static str| {
        Vec::from_iter(Os::ALL.iter().flat_map(|os| Arch::ALL.map(|arch| format!("{}-{}", os.name(), name(arch)))))
    };
    // Editors offer only what an `enum` lists.
    let aliases = format!("^({})$", names(Arch::debian_name).join("|"));
    json_schema!({ "anyOf": [{ "enum": names(Arch::name) }, { "type": "string", "pattern": aliases }] })
});
schema!(Conditional, |_| json_schema!({ "$ref": "#/definitions/when" }));
schema!(Matrix, |generator| {
    let mut exclude = generator.subschema_for::<Vec<BTreeMap<String, Value>>>();
    exclude.insert("description".into(), "Each leaves out the variants that have all its values.".into());
    let values = generator.subschema_for::<Vec<Value>>();
    json_schema!({ "type": "object", "properties": { "exclude": exclude }, "additionalProperties": values })
});

fn one_or_many(item: Json) -> Schema {
    json_schema!({ "anyOf": [{ "type": "array", "items": item }, item] })
}

/// What schemars derives, less the `null` that TOML does not have, and with comments unwrapped.
pub fn of<T: JsonSchema>() -> Json {
    let for_toml = RecursiveTransform(|schema: &mut Schema| {
        let Some(schema) = schema.as_object_mut() else { return };
        schema.retain(|key, value| key != "format" && !(key == "default" && value.is_null()));
        if let Some(Json::Array(types)) = schema.get_mut("type") {
            types.retain(|name| name != "null");
            if let [only] = &types[..] {
                schema["type"] = only.clone();
            }
        }
        if let Some(Json::Array(choices)) = schema.get_mut("anyOf") {
            choices.retain(|choice| choice["type"] != "null");
        }
        if let Some(Json::String(description)) = schema.get_mut("description") {
            *description = description.replace('\n', " ");
        }
    });
    SchemaSettings::draft07().with_transform(for_toml).into_generator().into_root_schema_for::<T>().into()
}

fn recipe() -> Json {
    let mut schema = of::<RecipeTable>();
    allow_lone_values(&mut schema, Keys::Forge);
    for (name, table) in schema["definitions"].as_object_mut().unwrap() {
        allow_lone_values(table, Keys::Forge.inside(name));
        // Another layer may give the rest of a table, but not of an item in a list.
        if name != "substitution" {
            table.as_object_mut().unwrap().remove("required");
        }
    }
    let mut properties = schema["properties"].as_object().unwrap().clone();
    properties.retain(|key, _| !FIXED.contains(&key.as_str()));
    schema["definitions"]["when"] =
        json!({ "type": "object", "properties": properties, "additionalProperties": false });
    schema
}

fn allow_lone_values(table: &mut Json, keys: Keys) {
    let loosen = |list: &mut Json| {
        let list = list.as_object_mut().unwrap();
        list.remove("type");
        let either = one_or_many(list.remove("items").unwrap());
        list.extend(either.as_object().unwrap().clone());
    };
    for (key, value) in table["properties"].as_object_mut().unwrap() {
        assert_eq!(value["type"] == "array", keys.is_list(key), "keys.rs must say whether `{key}` is a list");
        if keys.is_list(key) {
            loosen(value);
        } else if keys.inside(key) == Keys::NamedLists {
            loosen(&mut value["additionalProperties"]);
        }
    }
}

/// Holds `schemas/NAME.json` against `schema`, every key of which must have a description.
pub fn check_current(name: &str, schema: &Json) {
    let definitions = schema["definitions"].as_object().into_iter().flat_map(|tables| tables.values());
    for table in definitions.chain([schema]) {
        assert_eq!(table["additionalProperties"], false, "unknown keys pass in {table}");
        for (key, value) in table["properties"].as_object().unwrap() {
            assert!(value["description"].is_string(), "the field for `{key}` has no comment");
        }
    }
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("schemas/{name}.json"));
    let text = format!("{schema:#}\n");
    if std::env::var_os("FORGE_WRITE_SCHEMAS").is_some() {
        fs_err::write(&path, &text).unwrap();
    }
    let is_current = fs_err::read_to_string(&path).unwrap() == text;
    assert!(is_current, "{} is stale: run FORGE_WRITE_SCHEMAS=1 cargo test --lib schema", path.display());
}

#[test]
fn the_recipe_schema_is_current() {
    check_current("recipe", &recipe());
}
