//! The controller's users, and the clients that are logged in as them.

use serde::{Deserialize, Serialize};

use super::{Registry, clouds::name_models};
use crate::{
    Digest, Refusal, RefusalKind, Secret, SignedDuration, Timestamp, UserName,
    access::ControllerAccess, text,
};

/// How long a registration token is good for.
pub const INVITATION_LIFE: SignedDuration = SignedDuration::from_hours(7 * 24);

/// One more login ends the user's oldest.
const MAX_SESSIONS: usize = 32;

const MAX_DISPLAY_NAME: usize = 200;

/// The least bytes in a token that a client makes for itself.
const MIN_TOKEN: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct User {
    pub display_name: String,
    /// None once `login` has been revoked.
    pub access: Option<ControllerAccess>,
    pub disabled: bool,
    pub created: Timestamp,
    pub last_login: Option<Timestamp>,
    pub password: Option<PasswordHash>,
    invitation: Option<Invitation>,
}

/// Made by Argon2id, with these costs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct PasswordHash {
    pub memory_kib: u32,
    pub passes: u32,
    pub salt: Secret,
    pub hash: Secret,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Invitation {
    code: Digest,
    expires: Timestamp,
}

/// A client that is logged in. It is kept under the digest of the client's token.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    user: UserName,
    since: Timestamp,
}

impl User {
    fn new(display_name: String, access: ControllerAccess, created: Timestamp) -> Self {
        Self {
            display_name,
            access: Some(access),
            disabled: false,
            created,
            last_login: None,
            password: None,
            invitation: None,
        }
    }

    fn invite(&mut self, code: Digest, now: Timestamp) {
        let expires = now.checked_add(INVITATION_LIFE).unwrap_or(Timestamp::MAX);
        (self.password, self.invitation) = (None, Some(Invitation { code, expires }));
    }

    fn require_welcome(&self, name: &UserName) -> Result<(), Refusal> {
        let barred = |how| {
            Err(Refusal::new(RefusalKind::Unauthenticated, format!("user \"{name}\" {how}"))
                .hint("ask a superuser of the controller"))
        };
        match self {
            Self { disabled: true, .. } => barred("is disabled"),
            Self { access: None, .. } => barred("has no access to this controller"),
            _ => Ok(()),
        }
    }
}

/// The one answer to an unknown user and to a wrong password.
pub fn wrong_login() -> Refusal {
    Refusal::new(RefusalKind::Unauthenticated, "the user name or the password is wrong")
}

impl Registry {
    pub fn user(&self, name: &UserName) -> Result<&User, Refusal> {
        self.users.get(name).ok_or_else(|| unknown(name))
    }

    pub(super) fn user_mut(&mut self, name: &UserName) -> Result<&mut User, Refusal> {
        self.users.get_mut(name).ok_or_else(|| unknown(name))
    }

    pub fn require_user(&self, name: &UserName) -> Result<(), Refusal> {
        self.user(name).map(drop)
    }

    /// The user whose client holds the token with this digest, if they may use the controller.
    pub fn authenticate(&self, session: &Digest) -> Result<&UserName, Refusal> {
        let Session { user, .. } = self.sessions.get(session).ok_or_else(|| {
            Refusal::new(RefusalKind::Unauthenticated, "you are not logged in to this controller")
                .hint("log in with `coven login`")
        })?;
        self.user(user)?.require_welcome(user).map(|()| user)
    }

    /// Makes the first superuser, logged in and with no password.
    pub fn add_admin(&mut self, token: &Secret, now: Timestamp) -> Result<(), Refusal> {
        let admin = User::new("admin".into(), ControllerAccess::Superuser, now);
        self.users.insert(UserName::admin(), admin);
        self.open_session(&UserName::admin(), token, now)
    }

    /// Makes a user, who registers with the code that has this digest.
    pub fn add_user(
        &mut self,
        name: UserName,
        display_name: String,
        code: Digest,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        if self.users.contains(&name) {
            return Err(Refusal::conflict(format!("user \"{name}\" already exists")).hint(
                format!("`coven change-user-password {name} --reset` gives them a new token"),
            ));
        }
        if self.former_users.contains(&name) {
            return Err(Refusal::conflict(format!("\"{name}\" is the name of a removed user"))
                .hint("choose another, so that the audit log tells the two apart"));
        }
        if display_name.len() > MAX_DISPLAY_NAME || display_name.contains(char::is_control) {
            return Err(Refusal::invalid(format!(
                "a display name is one line of at most {MAX_DISPLAY_NAME} bytes"
            )));
        }
        let mut user = User::new(display_name, ControllerAccess::Login, now);
        user.invite(code, now);
        self.users.insert(name, user);
        Ok(())
    }

    pub fn check_invitation(
        &self,
        name: &UserName,
        code: &Secret,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        let invitation = self.users.get(name).and_then(|user| user.invitation.as_ref());
        match invitation {
            Some(it) if it.code == Digest::of(code.expose()) && now < it.expires => Ok(()),
            _ => Err(Refusal::new(
                RefusalKind::Unauthenticated,
                "the registration token was used already, or has expired",
            )
            .hint(format!(
                "a superuser gets a new one with `coven change-user-password {name} --reset`"
            ))),
        }
    }

    /// Spends an invitation on a password, and logs the client in.
    pub fn register(
        &mut self,
        name: &UserName,
        code: &Secret,
        password: PasswordHash,
        token: &Secret,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        self.check_invitation(name, code, now)?;
        self.set_password(name, password, None)?;
        self.open_session(name, token, now)
    }

    /// Logs a client in whose password matched `matched`, unless that has changed since.
    pub fn log_in(
        &mut self,
        name: &UserName,
        matched: &PasswordHash,
        token: &Secret,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        match self.users.get(name).and_then(|user| user.password.as_ref()) == Some(matched) {
            true => self.open_session(name, token, now),
            false => Err(wrong_login()),
        }
    }

    /// Logs a client in as a user, with no proof asked.
    pub fn open_session(
        &mut self,
        name: &UserName,
        token: &Secret,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        let digest = Digest::of(token.expose());
        let taken = self.sessions.get(&digest).is_some_and(|session| session.user != *name);
        if taken || token.expose().len() < MIN_TOKEN {
            return Err(Refusal::invalid(format!("a token is {MIN_TOKEN} or more random bytes")));
        }
        let user = self.user_mut(name)?;
        user.require_welcome(name)?;
        user.last_login = Some(now);
        let own = self.sessions.iter().filter(|(_, session)| session.user == *name);
        let own: Vec<_> = own.map(|(digest, session)| (session.since, *digest)).collect();
        if let Some((_, oldest)) = own.iter().min().filter(|_| own.len() >= MAX_SESSIONS) {
            self.sessions.remove(oldest);
        }
        self.sessions.insert(digest, Session { user: name.clone(), since: now });
        Ok(())
    }

    pub fn log_out(&mut self, session: &Digest, force: bool) -> Result<(), Refusal> {
        let name = self.authenticate(session)?;
        if !force && self.user(name)?.password.is_none() {
            return Err(Refusal::conflict(format!(
                "user \"{name}\" has no password, and could not log in again"
            ))
            .hint("set one with `coven change-user-password`, or add --force"));
        }
        self.sessions.remove(session);
        self.require_a_superuser()
    }

    /// Logs out every client of the user's but `kept`.
    pub fn set_password(
        &mut self,
        name: &UserName,
        password: PasswordHash,
        kept: Option<Digest>,
    ) -> Result<(), Refusal> {
        let user = self.user_mut(name)?;
        (user.password, user.invitation) = (Some(password), None);
        self.sessions.retain(|digest, session| session.user != *name || kept == Some(*digest));
        Ok(())
    }

    /// Logs a user out everywhere, and has them register again.
    pub fn reset_password(
        &mut self,
        name: &UserName,
        code: Digest,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        self.user_mut(name)?.invite(code, now);
        self.sessions.retain(|_, session| session.user != *name);
        self.require_a_superuser()
    }

    pub fn set_disabled(&mut self, name: &UserName, disabled: bool) -> Result<(), Refusal> {
        self.user_mut(name)?.disabled = disabled;
        self.require_a_superuser()
    }

    /// Removes a user, with their credentials and their access.
    pub fn remove_user(&mut self, name: &UserName) -> Result<(), Refusal> {
        self.require_user(name)?;
        self.users.remove(name);
        self.require_a_superuser()?;
        let instead = format!("to lock them out now, use `coven disable-user {name}`");
        if let Some(owned) = name_models(self.models.values().filter(|it| it.owner == *name)) {
            return Err(Refusal::conflict(format!("user \"{name}\" owns {owned}"))
                .hint(format!("destroy their models first; {instead}")));
        }
        let claims = self.models.values();
        let using = claims.filter(|it| it.credential.as_ref().is_some_and(|id| id.owner == *name));
        if let Some(using) = name_models(using) {
            let message = format!("a credential of user \"{name}\" is in use by {using}");
            return Err(Refusal::conflict(message)
                .hint(format!("replace it with `coven set-credential`; {instead}")));
        }
        self.former_users.insert(name.clone(), ());
        self.sessions.retain(|_, session| session.user != *name);
        self.credentials.retain(|id, _| id.owner != *name);
        self.enrolling.retain(|id, _| id.owner != *name);
        self.preferences.retain(|(_, user), _| user != name);
        self.drop_grants(name);
        Ok(())
    }

    /// Refuses a state in which no superuser could get in. An invitation may be lost or expire, so
    /// it does not count.
    pub(super) fn require_a_superuser(&self) -> Result<(), Refusal> {
        let has_session =
            |name: &UserName| self.sessions.values().any(|session| session.user == *name);
        let superusers = || self.users.iter().filter(|(name, _)| self.is_superuser(name));
        if superusers()
            .any(|(name, it)| !it.disabled && (it.password.is_some() || has_session(name)))
        {
            return Ok(());
        }
        let waiting = superusers().filter(|(_, user)| user.invitation.is_some());
        let hint = match text::list(waiting.map(|(name, _)| name)) {
            names if names.is_empty() => {
                "first make another, with `coven grant USER superuser`".into()
            }
            names => format!("one who has yet to register does not count: {names}"),
        };
        Err(Refusal::conflict("that would leave no superuser who can log in").hint(hint))
    }
}

fn unknown(name: &UserName) -> Refusal {
    Refusal::not_found(format!("user \"{name}\"")).hint("`coven users --all` lists the users")
}
