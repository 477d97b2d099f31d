//! What a trial on the cloud may show against a credential or a definition, and when that refuses it.

use crate::{
    ModelName, Refusal,
    provider::{CloudError, ErrorKind},
};

/// What may stand against a change.
pub enum Objection {
    Failed(CloudError),
    /// The cloud answers, but as another account or another cloud would.
    Elsewhere {
        instances: usize,
    },
}

impl Objection {
    fn is_rejection(&self) -> bool {
        matches!(self, Self::Failed(error) if error.kind == ErrorKind::Unauthorized)
    }

    pub fn into_refusal(self) -> Refusal {
        match self {
            Self::Failed(error) if error.kind == ErrorKind::Unauthorized => {
                Refusal { hint: error.hint, ..Refusal::invalid(error.message) }
                    .at("the cloud rejects it")
            }
            Self::Failed(error) => Refusal::from(error).at("it could not be tried on the cloud"),
            Self::Elsewhere { instances } => Refusal::conflict(format!(
                "with it, the cloud shows none of the model's instances ({instances} expected)"
            ))
            .hint("it may lead to another account or project"),
        }
    }

    /// Makes one model's objection to a cloud's new definition a refusal or a warning.
    pub fn judge_definition(self, model: &ModelName, force: bool) -> Result<String, Refusal> {
        // A cloud that fails only holds its models up, and its credential may be next to change.
        let stands = !force && matches!(self, Self::Elsewhere { .. });
        let refusal = self.into_refusal().at(format_args!("model \"{model}\""));
        match stands {
            true => Err(refusal.hint("if the new definition is right all the same, give --force")),
            false => Ok(refusal.message),
        }
    }
}

#[derive(Clone, Copy)]
pub struct CredentialRules {
    /// Whether it displaces another. If not, only the cloud's outright rejection refuses it.
    pub must_work: bool,
    pub force: bool,
}

impl CredentialRules {
    /// Makes an objection a refusal or a warning.
    pub fn judge(self, objection: Option<Objection>) -> Result<Option<String>, Refusal> {
        let Some(objection) = objection else { return Ok(None) };
        let stands = !self.force && (self.must_work || objection.is_rejection());
        let refusal = objection.into_refusal();
        if !stands {
            return Ok(Some(refusal.message));
        }
        let advice = refusal.hint.as_ref().map(|hint| format!("{hint}; ")).unwrap_or_default();
        Err(refusal.hint(format!("{advice}nothing was changed, and --force overrides this check")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_refuses_depends_on_the_change_and_nothing_refuses_a_forced_one() {
        let model: ModelName = "prod".parse().unwrap();
        // Whether it refuses a new credential, a replacement, and a definition.
        for (failure, expected) in [
            (Some(ErrorKind::Unauthorized), [true, true, false]),
            (Some(ErrorKind::Unreachable), [false, true, false]),
            (None, [false, true, true]),
        ] {
            let objection = || match failure {
                Some(kind) => Objection::Failed(CloudError::new(kind, "no")),
                None => Objection::Elsewhere { instances: 1 },
            };
            let refuses = |force: bool| {
                let [new, replacement] = [false, true].map(|must_work| {
                    let rules = CredentialRules { must_work, force };
                    rules.judge(Some(objection())).is_err()
                });
                [new, replacement, objection().judge_definition(&model, force).is_err()]
            };
            assert_eq!(refuses(false), expected, "{failure:?}");
            assert_eq!(refuses(true), [false; 3], "{failure:?}");
        }
    }
}
