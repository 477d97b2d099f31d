//! One instance's state, and what it may ask of the host. Each capability has its own module.

mod http;
pub mod limits;
pub mod log;
pub mod recall;
mod wasi;

use coven_model::provider::{CloudError, ErrorKind};

use self::{limits::Memory, log::Log, wasi::Wasi};
use crate::{Level, Provider};

pub struct Guest {
    pub provider: Provider,
    pub memory: Memory,
    pub log: Log,
    /// Made on first use, since most plugins never ask.
    wasi: Option<Box<Wasi>>,
    requests: u32,
    /// What it is waiting for the cloud to answer.
    pub awaiting: Option<String>,
    last_words: Option<String>,
}

impl Guest {
    pub fn new(provider: &Provider) -> Self {
        Self {
            provider: provider.clone(),
            memory: Memory::new(provider.limits().memory_mib),
            log: Log::default(),
            wasi: None,
            requests: 0,
            awaiting: None,
            last_words: None,
        }
    }

    pub fn log(&mut self, level: Level, message: String) {
        self.log.write(&self.provider, level, message);
    }

    pub fn set_last_words(&mut self, message: String) {
        self.last_words = Some(message);
    }

    /// What it said it was dying of, or else the end of what it printed.
    pub fn last_words(&mut self) -> Option<String> {
        let words = self.last_words.take().or_else(|| self.wasi.as_ref().map(|it| it.printed()));
        words.filter(|words| !words.is_empty())
    }

    pub fn reveal(&mut self, attribute: &str) -> Result<String, CloudError> {
        let connection = self.provider.connection();
        let plugin = connection.plugin();
        let attribute = coven_model::text::shorten(attribute, 80);
        if !plugin.grants().reveal.contains(&*attribute) {
            let message = format!("{plugin} may not read the secret {attribute:?}");
            self.log(Level::Warn, message.clone());
            return Err(CloudError::new(ErrorKind::Denied, message));
        }
        let value = connection.attribute(&attribute).map(String::from).ok_or_else(|| {
            CloudError::new(ErrorKind::Invalid, format!("the credential has no {attribute:?}"))
        })?;
        self.log(Level::Info, format!("{plugin} read the secret {attribute:?}"));
        Ok(value)
    }
}
