//! Two models and the exchanges between them, as their controllers would carry them.

use serde_json::json;

use crate::{
    AppName, Digest, MachineId, ModelUuid, OfferName, Refusal, RelationId, Secret, UserName,
    agent::{self, RelationView, Update, Writes},
    commands::Command,
    offers::*,
    status::tests::world::World,
};

/// The first relation, in either model.
pub const FIRST: RelationId = RelationId(0);

pub fn name<T: std::str::FromStr<Err = Refusal>>(text: &str) -> T {
    text.parse().unwrap()
}

/// `db/0`, on machine 0, is offered as `pg`, which `bob` may consume.
pub fn offering() -> World {
    let mut world = World::new(0);
    world.deploy("db", "provider", 1);
    world.bring_up(0);
    for user in ["admin", "bob"] {
        world.registry.add_user(name(user), String::new(), Digest::of(user), world.now).unwrap();
    }
    world.command::<AddOffer>(json!({"name": "pg", "application": "db", "endpoints": ["db"]}));
    world.model.grant_offer(&name("pg"), &name("bob"), Access::Consume).unwrap();
    world
}

/// Has `consumer` become another model, which consumes `pg` as `bob` and relates `web` to it.
pub fn relate(offering: &mut World, consumer: &mut World, token: &str) {
    consumer.model.info.uuid = ModelUuid(uuid::Uuid::from_u128(7));
    let (offer, user): (OfferName, UserName) = (name("pg"), name("bob"));
    let ticket = offering.model.ticket(&offering.registry, &offer, &user, Secret::new(token));
    let ticket = ticket.unwrap();
    offering.model.issue_pass(&ticket, &user, offering.now).unwrap();
    let call = IntegrateOffer { local: name("web"), ticket, endpoint: None, via: Vec::new() };
    consumer.attempt(|model, context| call.apply(model, context)).unwrap();
}

pub fn serve(
    offering: &mut World,
    token: &str,
    request: Exchange,
) -> Result<Option<Publication>, Refusal> {
    let (key, registry) = (Digest::of(token), offering.registry.clone());
    offering.attempt(|model, context| {
        match request {
            Exchange::Tell { revision, report } => {
                model.hear_consumer(key, (revision, report), &registry, context.now)?;
            }
            Exchange::Ask { .. } => {}
            Exchange::Leave => model.end_pass(key),
        }
        model.publication(key, &registry).map(Some).or(Ok(None))
    })
}

/// Exchanges until neither side has more to say.
pub fn sync(offering: &mut World, consumer: &mut World, token: &str) {
    let saas: AppName = name("pg");
    for _ in 0..5 {
        let Some(request) = consumer.model.next_exchange(&saas) else { return };
        match serve(offering, token, request.clone()).unwrap() {
            Some(reply) if request == (Exchange::Ask { known: Some(reply.digest) }) => return,
            Some(reply) => consumer.model.hear_offer(&saas, reply, consumer.now).unwrap(),
            None => consumer.model.lose_offer(&saas, consumer.now),
        }
    }
    panic!("the two sides do not come to rest");
}

pub struct Pair {
    pub db: World,
    pub web: World,
}

impl Pair {
    /// With the one unit of each in the relation.
    pub fn new() -> Self {
        let mut pair = Self { db: offering(), web: World::settled(1) };
        relate(&mut pair.db, &mut pair.web, "token");
        pair.enter();
        pair
    }

    pub fn sync(&mut self) {
        sync(&mut self.db, &mut self.web, "token");
    }

    pub fn enter(&mut self) {
        self.each(Update::EnterScope(FIRST));
    }

    pub fn leave(&mut self) {
        self.each(Update::LeaveScope(FIRST));
    }

    fn each(&mut self, update: Update) {
        self.sync();
        self.db.update(0, update.clone());
        self.web.update(0, update);
        self.sync();
    }
}

pub fn unit_view(world: &World) -> agent::UnitView {
    agent::view(&world.model, MachineId::new(0)).unwrap().units.into_values().next().unwrap()
}

pub fn seen(world: &World) -> RelationView {
    unit_view(world).relations.remove(&FIRST).unwrap()
}

pub fn commit(world: &mut World, writes: Writes) {
    let view = unit_view(world);
    let writes = Writes { sequence: view.committed + 1, term: view.term, ..writes };
    world.update(0, Update::Commit(writes));
}

/// Sets `word` in the bags of the unit and of its application.
pub fn say(world: &mut World, word: &str) {
    let bags = vec![(FIRST, [("word".to_owned(), word.to_owned())].into())];
    commit(world, Writes { unit_bags: bags.clone(), app_bags: bags, ..Writes::default() });
}

/// What the far application and its units say.
pub fn heard(world: &World) -> Vec<String> {
    let view = seen(world);
    let bags = [&view.remote_app_bag].into_iter().chain(view.members.values().map(|bag| &**bag));
    bags.filter_map(|bag| bag.data.get("word").cloned()).collect()
}
