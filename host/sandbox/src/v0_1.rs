//! Version 0.1 of the provider contract. Its generated types go no further than this crate.

mod arguments;
mod imports;
mod results;

use std::fmt;

use wasmtime::component::{Component, ComponentExportIndex, HasSelf, InstancePre, Linker};

pub use self::{
    arguments::target,
    bindings::{
        coven::provider::types::{Error, Progress, Target},
        exports::coven::provider::{
            compute::{Fleet, Owner, Spec, Started, Zone},
            enrolment::Access,
            firewall::Rule,
        },
    },
    results::Checked,
};
use crate::guest::Guest;

mod bindings {
    wasmtime::component::bindgen!({
        path: "../../wit",
        inline: "
            package coven:sandbox;
            world everything {
                include coven:provider/provider-with-firewall@0.1.0;
                export coven:provider/enrolment@0.1.0;
            }
        ",
        world: "coven:sandbox/everything",
        imports: { "coven:provider/http": async | trappable },
        exports: { default: async },
    });
}

pub fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    bindings::Everything::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)
}

/// Lists each exported function once: its interface, its name and its type.
macro_rules! functions {
    ($($variant:ident = $interface:literal $name:literal ($($argument:ty),*) -> $result:ty;)*) => {
        #[derive(Clone, Copy)]
        pub enum Function { $($variant),* }

        impl fmt::Display for Function {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$variant => $name),* })
            }
        }

        /// In the order of [`Function`].
        fn find_all(pre: &InstancePre<Guest>) -> wasmtime::Result<Vec<Option<ComponentExportIndex>>> {
            Ok(vec![$(find::<(Target, $($argument),*), (Result<$result, Error>,)>(pre, $interface, $name)?),*])
        }
    };
}

functions! {
    Check = "compute" "check" () -> ();
    Zones = "compute" "zones" () -> Vec<Zone>;
    Start = "compute" "start" (Spec, Vec<u8>) -> Started;
    Instances = "compute" "instances" (Owner) -> Vec<Fleet>;
    Stop = "compute" "stop" (Vec<String>, Vec<String>) -> Progress;
    BootLog = "compute" "boot-log" (String) -> String;
    Adopt = "compute" "adopt" () -> Progress;
    CleanUp = "compute" "clean-up" () -> Progress;
    SetIngress = "firewall" "set-ingress" (String, Vec<String>, Vec<Rule>) -> Progress;
    Enrol = "enrolment" "enrol" (String, bool) -> Access;
    Withdraw = "enrolment" "withdraw" (String) -> ();
}

/// An interface may be absent, but one that is there must be whole and of the right types.
fn find<A, R>(
    pre: &InstancePre<Guest>,
    interface: &str,
    name: &str,
) -> wasmtime::Result<Option<ComponentExportIndex>>
where
    A: wasmtime::component::ComponentNamedList + wasmtime::component::Lower,
    R: wasmtime::component::ComponentNamedList + wasmtime::component::Lift,
{
    use wasmtime::component::types::ComponentItem::ComponentFunc;

    let (component, interface) = (pre.component(), format!("coven:provider/{interface}@0.1.0"));
    let Some(within) = component.get_export_index(None, &interface) else { return Ok(None) };
    let Some((ComponentFunc(function), index)) = component.get_export(Some(&within), name) else {
        wasmtime::bail!("{interface} lacks `{name}`");
    };
    let checked = function.typecheck::<A, R>(&pre.instance_type());
    checked.map_err(|error| error.context(format!("`{name}` does not fit the contract")))?;
    Ok(Some(index))
}

/// A component with its imports resolved and its exports found, so that a call does neither.
pub struct Linked {
    pub pre: InstancePre<Guest>,
    exports: Vec<Option<ComponentExportIndex>>,
}

impl Linked {
    pub fn new(linker: &Linker<Guest>, component: &Component) -> wasmtime::Result<Self> {
        let pre = linker.instantiate_pre(component)?;
        Ok(Self { exports: find_all(&pre)?, pre })
    }

    pub fn export(&self, function: Function) -> Option<&ComponentExportIndex> {
        self.exports.get(function as usize)?.as_ref()
    }
}
