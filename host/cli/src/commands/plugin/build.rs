use std::{
    fs,
    path::{Path, PathBuf},
    process::Stdio,
};

use clap::Args;
use coven_builtins::toolchain::{self, TARGET};
use coven_model::{Refusal, manifest::Manifest};
use serde::Deserialize;

use crate::{
    error::{Result, cannot},
    ui,
};

/// Compile a provider written in Rust to NAME.wasm, and print its digest
///
/// The same source and compiler give the same digest, in any directory.
#[derive(Args)]
#[command(
    after_help = "Examples:\n  coven plugin build\n  coven plugin build acme -o acme-1.0.wasm"
)]
pub struct Build {
    /// The plugin's project
    #[arg(default_value = ".")]
    directory: PathBuf,
    /// Where to write the plugin [default: NAME.wasm in the project]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Build {
    pub fn run(self) -> Result {
        // A mistake in the manifest should not wait for the compiler.
        let name = read_manifest(&self.directory)?.name;
        let module = compile(&self.directory)?;
        let component = toolchain::componentize(&module)
            .map_err(|error| Refusal::invalid(format!("{error:#}")))?;
        let digest = coven_sandbox::inspect(&component)?.digest;

        let output = self.output.unwrap_or_else(|| self.directory.join(format!("{name}.wasm")));
        fs::write(&output, component).map_err(cannot("write", output.display()))?;
        ui::print(format_args!("{digest}  {}", output.display()))
    }
}

fn read_manifest(directory: &Path) -> Result<Manifest, Refusal> {
    if let Some(missing) =
        ["plugin.toml", "Cargo.toml"].iter().find(|it| !directory.join(it).exists())
    {
        return Err(Refusal::invalid(format!(
            "there is no {missing} in {:?}",
            directory.display()
        ))
        .hint("name a Rust plugin's directory, or make one with `coven plugin new NAME`"));
    }
    let path = directory.join("plugin.toml");
    let text = fs::read_to_string(&path).map_err(cannot("read", path.display()))?;
    Manifest::from_toml(&text).map_err(|why| why.at(path.display()))
}

/// Runs Cargo, whose progress and errors go to the terminal, and returns the module that it built.
fn compile(directory: &Path) -> Result<PathBuf, Refusal> {
    /// One line of Cargo's output.
    #[derive(Deserialize)]
    struct Artifact {
        manifest_path: PathBuf,
        filenames: Vec<PathBuf>,
    }

    let rustc = toolchain::find_rustc().ok_or_else(|| {
        Refusal::unavailable(format!("no Rust compiler here can build for {TARGET}")).hint(format!(
            "run `rustup target add {TARGET}`, or set COVEN_WASM_RUSTC to a rustc that can"
        ))
    })?;
    let project = directory.canonicalize().map_err(cannot("read", directory.display()))?;
    let mut cargo = toolchain::cargo_build(&rustc, &project, &project.join("target/plugin"));
    cargo.args(["--release", "--message-format=json-render-diagnostics"]);
    cargo.args(ui::is_quiet().then_some("--quiet"));
    let output = cargo.stderr(Stdio::inherit()).output().map_err(cannot("run", "cargo"))?;
    if !output.status.success() {
        return Err(
            Refusal::invalid("the plugin does not compile").hint("see Cargo's errors above")
        );
    }
    (output.stdout.split(|&byte| byte == b'\n'))
        .filter_map(|line| serde_json::from_slice::<Artifact>(line).ok())
        .filter(|artifact| artifact.manifest_path == project.join("Cargo.toml"))
        .flat_map(|artifact| artifact.filenames)
        .find(|file| file.extension().is_some_and(|extension| extension == "wasm"))
        .ok_or_else(|| {
            Refusal::invalid("Cargo built no WebAssembly module")
                .hint(r#"set `crate-type = ["cdylib", "rlib"]` under [lib] in Cargo.toml"#)
        })
}
