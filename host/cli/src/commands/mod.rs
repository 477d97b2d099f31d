//! The commands. Each is a struct of its arguments, with its help, an example and a `run`.

mod switch;
mod version;

use crate::error::Result;

macro_rules! commands {
    ($($module:ident::$name:ident,)*) => {
        #[derive(clap::Subcommand)]
        pub enum Command {
            $($name(Box<$module::$name>),)*
        }

        impl Command {
            pub async fn run(self) -> Result {
                match self {
                    $(Self::$name(command) => Box::pin(command.run()).await,)*
                }
            }
        }
    };
}

// In the order of `coven help`.
commands! {
    // Controllers
    switch::Switch,

    // Models

    // Applications

    // Machines

    // Watching

    // Clouds, credentials and plugins

    // The rest
    version::Version,
}

impl Command {
    /// Whether it serves many clients, and so should use every core.
    pub fn is_server(&self) -> bool {
        false
    }
}
