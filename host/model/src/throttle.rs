//! Slows the guessing of passwords: for one name, known or not, and from one address.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv6Addr},
};

use crate::{Refusal, SignedDuration, Timestamp, UserName};

const FIRST_WAIT: SignedDuration = SignedDuration::from_secs(30);

/// Each further failure doubles the wait, this many times.
const DOUBLINGS: u32 = 5;

const FORGOTTEN_AFTER: SignedDuration = SignedDuration::from_hours(1);

const MAX_SUSPECTS: usize = 10_000;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Suspect {
    Name(UserName),
    Address(IpAddr),
}

impl Suspect {
    /// One IPv6 host may use a whole /64.
    fn at(address: IpAddr) -> Self {
        Self::Address(match address.to_canonical() {
            IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
            ip => ip,
        })
    }

    /// How many failures bring the first wait. Many people may share an address.
    fn allowance(&self) -> u32 {
        match self {
            Self::Name(_) => 5,
            Self::Address(_) => 50,
        }
    }
}

struct Failures {
    count: u32,
    last: Timestamp,
}

#[derive(Default)]
pub struct Throttle(BTreeMap<Suspect, Failures>);

impl Throttle {
    /// Lets an attempt begin. It counts as a failure until it succeeds, so that guesses gain
    /// nothing by being made side by side.
    pub fn begin(
        &mut self,
        name: &UserName,
        from: Option<IpAddr>,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        let suspects = [Some(Suspect::Name(name.clone())), from.map(Suspect::at)];
        let wait = suspects.iter().flatten().filter_map(|it| self.wait(it, now)).max();
        if let Some(wait) = wait.filter(SignedDuration::is_positive) {
            return Err(Refusal::unavailable("there have been too many failed logins")
                .hint(format!("try again in {} s", wait.as_secs() + 1)));
        }
        self.0.retain(|_, failures| now.duration_since(failures.last) < FORGOTTEN_AFTER);
        for suspect in suspects.into_iter().flatten() {
            self.make_room_for(&suspect);
            let failures = self.0.entry(suspect).or_insert(Failures { count: 0, last: now });
            *failures = Failures { count: failures.count + 1, last: now };
        }
        Ok(())
    }

    pub fn succeeded(&mut self, name: &UserName, from: Option<IpAddr>) {
        self.0.remove(&Suspect::Name(name.clone()));
        if let Some(failures) = from.and_then(|from| self.0.get_mut(&Suspect::at(from))) {
            failures.count = failures.count.saturating_sub(1);
        }
    }

    fn wait(&self, suspect: &Suspect, now: Timestamp) -> Option<SignedDuration> {
        let failures = self.0.get(suspect)?;
        let excess = failures.count.checked_sub(suspect.allowance())?;
        let wait = FIRST_WAIT.checked_mul(1 << excess.min(DOUBLINGS))?;
        wait.checked_sub(now.duration_since(failures.last))
    }

    /// The least suspect goes, so that a flood of new names frees none that is being guessed at.
    fn make_room_for(&mut self, suspect: &Suspect) {
        if self.0.len() >= MAX_SUSPECTS && !self.0.contains_key(suspect) {
            let least = self.0.iter().min_by_key(|(_, failures)| (failures.count, failures.last));
            if let Some(least) = least.map(|(least, _)| least.clone()) {
                self.0.remove(&least);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn the_wait_for_a_name_doubles_until_a_login_succeeds() {
        let (mut throttle, bob) = (Throttle::default(), "bob".parse().unwrap());
        let mut allowed = |second| throttle.begin(&bob, None, at(second)).is_ok();
        assert!((0..5).all(|_| allowed(0)));
        assert_eq!([29, 30, 89, 90, 91].map(&mut allowed), [false, true, false, true, false]);
        assert!(throttle.begin(&UserName::admin(), None, at(91)).is_ok());
        throttle.succeeded(&bob, None);
        assert!(throttle.begin(&bob, None, at(91)).is_ok());
    }

    #[test]
    fn one_network_cannot_try_a_password_on_every_name() {
        let mut throttle = Throttle::default();
        let mut allowed = |n: u32, network: &str, second| {
            let (name, from) = (format!("u{n}").parse().unwrap(), format!("{network}::{n}"));
            throttle.begin(&name, Some(from.parse().unwrap()), at(second)).is_ok()
        };
        assert_eq!((0..60).filter(|n| allowed(*n, "fd00", 0)).count(), 50);
        assert!(allowed(1, "fd01", 0));
        assert_eq!((0..60).filter(|n| allowed(*n, "fd00", 3600)).count(), 50);
    }
}
