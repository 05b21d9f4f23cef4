//! The `max-size` of a recipe's `[test]`.

use super::Prefix;
use crate::document::Diagnostic;
use crate::plan::Plan;
use crate::report::message;
use crate::tree::TreePath;

pub fn check_sizes(plan: &Plan, prefix: &Prefix) -> Result<(), Diagnostic> {
    let recipe = &plan.root.recipe;
    for (path, limit) in recipe.test.iter().flat_map(|test| &test.max_size) {
        let inside = TreePath::new(path.get_ref().trim()).ok();
        let found = inside.and_then(|inside| std::fs::metadata(prefix.path().join(inside.as_str())).ok());
        let fault = match found.filter(|file| file.is_file()) {
            Some(file) if file.len() <= *limit => continue,
            Some(file) => {
                message!("`{path}` is {} bytes, which is {} above its limit of {limit}", file.len(), file.len() - limit)
                    .hint("shrink it, or raise the limit")
            }
            None => message!("the prefix has no file `{path}`").hint("name it from the top of the prefix"),
        };
        return Err(recipe.error(path.span(), fault.after(format!("the test of `{}` failed: ", recipe.name))));
    }
    Ok(())
}
