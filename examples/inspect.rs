//! Prints a few facts about a running JVM: `cargo run --example inspect -- <pid or name>`.

use rattach::{Jvm, Objects, Target};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let target: Target = std::env::args()
        .nth(1)
        .ok_or("give a pid or a name")?
        .parse()?;
    let jvm = Jvm::open(target)?;

    println!(
        "{} runs Java {}",
        jvm.main()?,
        jvm.properties()?["java.version"]
    );
    println!("its heap may take {} bytes", jvm.flag("MaxHeapSize")?);
    for class in jvm.histogram(Objects::All)?.classes.iter().take(3) {
        println!("{} bytes are {}", class.bytes, class.name);
    }
    Ok(())
}
