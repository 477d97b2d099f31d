//! The controller's side of its relays: it stays connected to each, and sends blobs ahead.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    io,
    sync::{Arc, Weak},
    time::Duration,
};

use coven_api::relay::{
    Answer, Dialer, Grant, Notice, Open, Ping, SILENCE, STALL, Stream, copy_blob, receive, send,
};
use coven_model::{Arch, CloudName, Digest, Timestamp, registry::Relay, text, upgrade::Agents};
use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::{controller::Controller, random};

const PING_EVERY: Duration = Duration::from_secs(4);

const LONGEST_PAUSE: Duration = Duration::from_secs(4);

/// The most connections that a relay can have the controller dial at once.
const MAX_DIALS: usize = 1024;

/// Serves a machine's connection, as if it had been accepted.
pub type Serve = Arc<dyn Fn(Stream) + Send + Sync>;

/// Held while a blob is on its way to a relay, and true once it has arrived.
type Delivery = tokio::sync::Mutex<bool>;

#[derive(Clone)]
pub struct Contact {
    pub since: Timestamp,
    /// None while it is connected.
    pub trouble: Option<String>,
}

#[derive(Default)]
pub struct Relays {
    contacts: Mutex<BTreeMap<CloudName, Contact>>,
    deliveries: Mutex<BTreeMap<(CloudName, Digest), Weak<Delivery>>>,
}

impl Relays {
    /// None until the first try at it has ended.
    pub fn contact(&self, cloud: &CloudName) -> Option<Contact> {
        self.contacts.lock().get(cloud).cloned()
    }

    fn note(&self, cloud: &CloudName, trouble: Option<String>) {
        let earlier = self.contact(cloud);
        if earlier.as_ref().is_none_or(|earlier| earlier.trouble != trouble) {
            match &trouble {
                Some(why) => tracing::warn!("no contact with the relay of cloud {cloud}: {why}"),
                None => tracing::info!("connected to the relay of cloud {cloud}"),
            }
        }
        let same = earlier.filter(|earlier| earlier.trouble.is_some() == trouble.is_some());
        let since = same.map_or_else(Timestamp::now, |earlier| earlier.since);
        self.contacts.lock().insert(cloud.clone(), Contact { since, trouble });
    }

    fn delivery(&self, cloud: &CloudName, digest: Digest) -> Arc<Delivery> {
        let mut all = self.deliveries.lock();
        all.retain(|_, delivery| delivery.strong_count() > 0);
        let entry = all.entry((cloud.clone(), digest)).or_default();
        let delivery = entry.upgrade().unwrap_or_default();
        *entry = Arc::downgrade(&delivery);
        delivery
    }
}

/// Keeps one task for each relay that is installed.
pub async fn run(controller: Arc<Controller>, serve: Serve) {
    let mut registry = controller.registry.watch();
    let mut tasks = BTreeMap::<CloudName, (Relay, AbortOnDropHandle<()>)>::new();
    loop {
        let present = registry.borrow_and_update().clone();
        // A relay serves the controller that dialled it last, which must not be a held one.
        let relays = if present.is_held() { Default::default() } else { present.relays_to_dial() };
        tasks.retain(|cloud, (relay, _)| relays.get(cloud) == Some(&*relay));
        controller.relays.contacts.lock().retain(|cloud, _| tasks.contains_key(cloud));
        for (cloud, relay) in relays.iter().filter(|(_, relay)| !relay.addresses.is_empty()) {
            tasks.entry(cloud.clone()).or_insert_with(|| {
                let link = keep(controller.clone(), cloud.clone(), relay.clone(), serve.clone());
                (relay.clone(), AbortOnDropHandle::new(tokio::spawn(link)))
            });
        }
        if registry.changed().await.is_err() {
            return;
        }
    }
}

async fn keep(controller: Arc<Controller>, cloud: CloudName, relay: Relay, serve: Serve) {
    let mut pause = Duration::ZERO;
    loop {
        let began = tokio::time::Instant::now();
        let Err(error) = attend(&controller, &cloud, &relay, &serve).await;
        controller.relays.note(&cloud, Some(describe(&error)));
        pause = match began.elapsed() > LONGEST_PAUSE {
            true => Duration::ZERO,
            false => pause * 2,
        };
        pause = pause.clamp(Duration::from_millis(100), LONGEST_PAUSE);
        sleep(pause).await;
    }
}

/// The words may be a relay's own.
pub fn describe(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset => "it hung up".into(),
        io::ErrorKind::TimedOut => "it fell silent".into(),
        _ => text::excerpt(error.to_string().trim(), 500),
    }
}

/// One control connection, until it is lost.
async fn attend(
    controller: &Controller,
    cloud: &CloudName,
    relay: &Relay,
    serve: &Serve,
) -> io::Result<Infallible> {
    let dialer = Dialer::of_controller(&relay.keys)?;
    let label = coven_api::relay::label(&controller.registry.read().info.ca_certificate);
    let (control, address) = dialer.open(&relay.addresses, &Open::Control(label)).await?;
    let (mut from, mut to) = tokio::io::split(control);
    let dials = Arc::new(Semaphore::new(MAX_DIALS));
    let ping = async {
        loop {
            if let Err(error) = send(&mut to, &Ping).await {
                return error;
            }
            sleep(PING_EVERY).await;
        }
    };
    let listen = async {
        loop {
            let notice = match receive::<Notice>(&mut from, SILENCE).await {
                Ok(notice) => notice,
                Err(error) => return error,
            };
            controller.relays.note(cloud, None);
            let Notice::Caller(number) = notice else { continue };
            let Ok(turn) = dials.clone().try_acquire_owned() else { continue };
            let (dialer, address, serve) = (dialer.clone(), [address.clone()], serve.clone());
            // If this fails, the machine dials again.
            tokio::spawn(async move {
                if let Ok((stream, _)) = dialer.open(&address, &Open::Carry(number)).await {
                    serve(stream);
                }
                drop(turn);
            });
        }
    };
    Err(tokio::select! {
        error = ping => error,
        error = listen => error,
    })
}

/// Has a cloud's relay hold a blob for one agent. With no grant, the agent must be served directly.
pub async fn grant(controller: Arc<Controller>, cloud: CloudName, digest: Digest) -> Option<Grant> {
    let relay = controller.registry.read().relays.get(&cloud)?.clone();
    // Only the primary knows whether the relay is up. Any other node finds out by trying.
    if *controller.primary.borrow() {
        controller.relays.contact(&cloud).filter(|contact| contact.trouble.is_none())?;
    }
    // It outlives the agent's request, so that no transfer is wasted.
    let deliver = async move {
        let delivery = controller.relays.delivery(&cloud, digest);
        let mut first = Some(delivery.lock().await).filter(|arrived| !**arrived);
        let offered = offer(&controller, relay, digest).await;
        match (&offered, &mut first) {
            (Err(error), _) => {
                let why = describe(error);
                tracing::warn!("the relay of cloud {cloud} did not take {digest}: {why}");
            }
            (Ok(_), Some(arrived)) => **arrived = true,
            (Ok(_), None) => {}
        }
        drop(first);
        offered.ok()
    };
    tokio::spawn(deliver).await.ok()?
}

async fn offer(controller: &Controller, relay: Relay, digest: Digest) -> io::Result<Grant> {
    let (mut file, size) = controller.blobs.read(digest).await.map_err(io::Error::other)?;
    let token = random::token().map_err(io::Error::other)?;
    let open = Open::Offer { digest, size, token: token.clone() };
    let dialer = Dialer::of_controller(&relay.keys)?;
    let (mut stream, _) = dialer.open(&relay.addresses, &open).await?;
    let mut answer: Answer = receive(&mut stream, STALL).await?;
    if matches!(answer, Answer::Send) {
        copy_blob(&mut file, &mut stream, &digest, size).await?;
        answer = receive(&mut stream, STALL).await?;
    }
    answer.done()?;
    Ok(Grant { addresses: relay.addresses, authority: relay.keys.authority, token, size })
}

/// Has a relay become the agent for its architecture, and says whether it was another.
pub async fn upgrade(controller: &Controller, relay: &Relay, agents: &Agents) -> io::Result<bool> {
    let mut offered = Vec::new();
    for (arch, digest) in agents {
        offered.push((*arch, *digest, controller.blobs.path(*digest).metadata()?.len()));
    }
    let dialer = Dialer::of_controller(&relay.keys)?;
    let (mut stream, _) = dialer.open(&relay.addresses, &Open::Upgrade { agents: offered }).await?;
    let arch: Arch = receive(&mut stream, STALL).await?;
    let answer: Answer = receive(&mut stream, STALL).await?;
    let (Answer::Send, Some(digest)) = (&answer, agents.get(&arch)) else {
        return answer.done().map(|()| false);
    };
    let (mut file, size) = controller.blobs.read(*digest).await.map_err(io::Error::other)?;
    copy_blob(&mut file, &mut stream, digest, size).await?;
    receive::<Answer>(&mut stream, STALL * 2).await?.done().map(|()| true)
}

/// Has a relay uninstall itself.
pub async fn retire(relay: &Relay) -> io::Result<()> {
    let dialer = Dialer::of_controller(&relay.keys)?;
    let (mut stream, _) = dialer.open(&relay.addresses, &Open::Retire).await?;
    receive::<Answer>(&mut stream, STALL).await?.done()
}
