//! A web server and a bucket in memory, for tests that need no real service or a misbehaving one.

use std::collections::BTreeMap;

use super::*;
use crate::support::server::{Request, Response, Server};

/// S3 refuses a single PUT of more than 5 GiB. This one refuses far less.
pub const PUT_LIMIT: usize = 9 * MIB;

#[derive(Clone, Default)]
pub struct Objects(pub Arc<Mutex<BTreeMap<String, Vec<u8>>>>);

impl Objects {
    pub fn web(&self, request: &Request) -> Response {
        let mut objects = self.0.lock();
        match (request.method.as_str(), objects.get(&request.path())) {
            ("PUT", _) => {
                objects.insert(request.path(), request.body.clone());
                Response::status(201)
            }
            (_, Some(bytes)) => Response::file(request, bytes),
            (_, None) => Response::status(404),
        }
    }

    /// The bucket `bucket`, which lists two objects to a page.
    pub fn s3(&self, request: &Request) -> Response {
        let path = request.path();
        match (request.method.as_str(), request.query("uploadId")) {
            ("PUT", _) if request.body.len() > PUT_LIMIT => complaint(400, "EntityTooLarge"),
            ("POST", None) => Response::ok("<Result><UploadId>a+b/c=</UploadId></Result>"),
            ("PUT", Some(id)) => {
                let chunk = format!("{id}{path}/{}", request.query("partNumber").unwrap());
                self.0.lock().insert(chunk.clone(), request.body.clone());
                Response::ok("").header("ETag", chunk)
            }
            ("POST", Some(_)) => {
                let (mut objects, list) = (self.0.lock(), String::from_utf8_lossy(&request.body));
                let chunks = list.split("<ETag>").skip(1).map(|rest| objects.remove(rest.split('<').next().unwrap()));
                let whole = chunks.collect::<Option<Vec<_>>>().unwrap().concat();
                objects.insert(path, whole);
                Response::ok("<CompleteMultipartUploadResult><Key>k</Key></CompleteMultipartUploadResult>")
            }
            ("DELETE", upload) => {
                let doomed = |name: &str| upload.as_ref().map_or(name == path, |id| name.starts_with(id));
                self.0.lock().retain(|name, _| !doomed(name));
                Response::status(204)
            }
            _ if request.query("list-type").is_some() => self.page(request),
            _ => self.web(request),
        }
    }

    fn page(&self, request: &Request) -> Response {
        let (prefix, objects) = (request.query("prefix").unwrap(), self.0.lock());
        let skipped: usize = request.query("continuation-token").map_or(0, |token| token.parse().unwrap());
        let keys = objects.iter().filter_map(|(name, bytes)| Some((name.strip_prefix("/bucket/")?, bytes.len())));
        let rest: Vec<_> = keys.filter(|(key, _)| key.starts_with(&prefix)).skip(skipped).collect();
        let now = humantime::format_rfc3339_millis(std::time::SystemTime::now());
        let entry = |(key, size): &(&str, usize)| {
            format!("<Contents><Key>{key}</Key><LastModified>{now}</LastModified><Size>{size}</Size></Contents>")
        };
        Response::ok(format!(
            "<List><IsTruncated>{}</IsTruncated><NextContinuationToken>{}</NextContinuationToken>{}</List>",
            rest.len() > 2,
            skipped + 2,
            rest.iter().take(2).map(entry).collect::<String>()
        ))
    }

    pub fn serve(&self, answer: impl Fn(&Self, &Request) -> Response + Send + Sync + 'static) -> Server {
        let objects = self.clone();
        Server::new(move |request| answer(&objects, request))
    }
}

pub fn complaint(status: u16, code: &str) -> Response {
    Response::new(status, format!("<?xml version=\"1.0\"?><Error><Code>{code}</Code><Token>hunter2</Token></Error>"))
}

impl Place {
    pub fn web(server: &Server) -> Self {
        Self::at(&server.url("cache"))
    }

    pub fn bucket(server: &Server) -> Self {
        (Self::at("s3://bucket/team cache").with("AWS_ENDPOINT_URL", &server.url("")))
            .with("AWS_ACCESS_KEY_ID", "id")
            .with("AWS_SECRET_ACCESS_KEY", "hunter2")
    }

    pub fn registry(host: &str) -> Self {
        Self::at(&format!("oci://{host}/Team/cache"))
    }
}
