fn main() {
    // The catalog is compiled in, and cargo would not notice a recipe being added.
    println!("cargo::rerun-if-changed=recipes");
    println!("cargo::rerun-if-changed=src/project/copies/released");
}
