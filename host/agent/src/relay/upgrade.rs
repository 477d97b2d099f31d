//! A relay takes its new program from its controller.

use std::io;

use anyhow::{Context, Result};
use coven_api::relay::{Answer, copy_blob, send};
use coven_model::{Arch, Digest};
use tokio::{
    fs::File,
    io::{AsyncWriteExt, BufWriter},
};

use super::{Secured, say};
use crate::{
    layout::Layout,
    upgrade::{Draft, own_digest},
};

/// Answers [`coven_api::relay::Open::Upgrade`]. If it is replaced, its machines connect again.
pub async fn serve(controller: &mut Secured, agents: &[(Arch, Digest, u64)]) -> io::Result<()> {
    send(controller, &Arch::NATIVE).await?;
    match fetch(controller, agents).await {
        Ok(None) => send(controller, &Answer::Done).await,
        Ok(Some(draft)) => {
            send(controller, &Answer::Done).await?;
            controller.shutdown().await?;
            say("restarting as a new program");
            let Err(error) = draft.take_over();
            say(format_args!("{error:#}"));
            Ok(())
        }
        Err(error) => send(controller, &Answer::Failed(format!("{error:#}"))).await,
    }
}

async fn fetch(controller: &mut Secured, agents: &[(Arch, Digest, u64)]) -> Result<Option<Draft>> {
    let own = agents.iter().find(|(arch, ..)| *arch == Arch::NATIVE);
    let (_, digest, size) =
        own.with_context(|| format!("it needs an agent for {}", Arch::NATIVE))?;
    if *digest == own_digest().await? {
        return Ok(None);
    }
    let draft = Draft::beside(&Layout::from_environment()?.binary);
    let mut file = BufWriter::with_capacity(256 << 10, File::create(&draft.path).await?);
    send(controller, &Answer::Send).await?;
    copy_blob(controller, &mut file, digest, *size).await?;
    // A file that is open for writing cannot be run.
    drop(file.into_inner().into_std().await);
    draft.vet("--version").await.map(|_| Some(draft))
}
