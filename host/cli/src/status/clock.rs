//! Times, as Juju writes them.

use clap::Args;
use coven_model::Timestamp;
use jiff::tz::TimeZone;

#[derive(Args, Clone, Copy)]
#[command(about = None, long_about = None)]
pub struct Clock {
    /// Give times in UTC
    #[arg(long)]
    utc: bool,
}

impl Clock {
    pub fn zone(self) -> TimeZone {
        if self.utc { TimeZone::UTC } else { TimeZone::system() }
    }

    /// Such as `24 Feb 2025 12:02:57+13:00`, or in UTC `2025-02-23 23:02:57Z`.
    pub fn date_and_time(self, at: Timestamp) -> String {
        self.write(at, if self.utc { "%F %T%:z" } else { "%d %b %Y %T%:z" })
    }

    /// Such as `12:02:57+13:00`.
    pub fn time(self, at: Timestamp) -> String {
        self.write(at, "%T%:z")
    }

    fn write(self, at: Timestamp, format: &str) -> String {
        at.to_zoned_datetime(self.zone()).strftime(format).to_string().replace("+00:00", "Z")
    }
}
