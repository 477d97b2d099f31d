//! What Azure's errors mean to the controller.

use coven_sdk::{Error, ErrorKind, Response};
use serde::Deserialize;

#[derive(Deserialize)]
struct Envelope {
    error: Fault,
}

#[derive(Deserialize)]
struct Fault {
    code: String,
    message: String,
    details: Option<Vec<Fault>>,
}

impl Fault {
    fn words(&self) -> String {
        let details = self.details.iter().flatten().map(Fault::words);
        Vec::from_iter([self.message.clone()].into_iter().chain(details)).join(" ")
    }
}

pub fn of_reply(reply: &Response) -> Error {
    match reply.json::<Envelope>() {
        Ok(Envelope { error }) => {
            classify(reply.error().with_message(error.words()).with_code(error.code))
        }
        Err(_) => reply.error(),
    }
}

/// A status of 404 is not enough: an unknown subscription has it too.
pub fn is_absence(error: &Error) -> bool {
    let codes = ["NotFound", "ResourceNotFound", "ResourceGroupNotFound", "ParentResourceNotFound"];
    codes.iter().any(|code| error.has_code(code))
}

/// Corrects the kind by the code. Azure says 409 alike for a quota, a full zone and a busy resource.
pub fn classify(error: Error) -> Error {
    let (kind, hint) = match error.code.as_deref().unwrap_or_default() {
        "AllocationFailed"
        | "ZonalAllocationFailed"
        | "OverconstrainedAllocationRequest"
        | "OverconstrainedZonalAllocationRequest"
        | "SkuNotAvailable" => (ErrorKind::NoCapacity, "try another `instance-type` or region"),
        "OperationNotAllowed" if error.message.to_ascii_lowercase().contains("quota") => {
            (ErrorKind::Quota, MORE_QUOTA)
        }
        "QuotaExceeded" | "ResourceGroupQuotaExceeded" => (ErrorKind::Quota, MORE_QUOTA),
        code if code.ends_with("CountLimitReached") => (ErrorKind::Quota, MORE_QUOTA),
        "AuthorizationFailed" => {
            (ErrorKind::Unauthorized, "give the service principal the Contributor role")
        }
        "SubscriptionNotFound" | "InvalidSubscriptionId" | "ReadOnlyDisabledSubscription" => {
            (ErrorKind::Unauthorized, "check the credential's `subscription-id`")
        }
        "MissingSubscriptionRegistration" => (
            ErrorKind::Invalid,
            "run `az provider register --namespace NAME` for Microsoft.Compute and Microsoft.Network",
        ),
        "RequestDisallowedByPolicy" | "RequestDisallowedByAzure" | "ScopeLocked" => {
            (ErrorKind::Invalid, "ask the subscription's owner to allow it")
        }
        "PlatformImageNotFound" | "ImageNotFound" | "GalleryImageNotFound" => {
            (ErrorKind::Invalid, "check the base, the `image-id` constraint and `image-name`")
        }
        "PreconditionFailed"
        | "ReferencedResourceNotProvisioned"
        | "RetryableError"
        | "InternalExecutionError"
        | "InternalOperationError" => return error.with_kind(ErrorKind::Transient),
        _ => return error,
    };
    error.with_kind(kind).with_hint(hint)
}

const MORE_QUOTA: &str = "remove a machine, or raise the quota in the Azure portal";
