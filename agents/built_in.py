"""The learners and baselines, by name. To add one, add its line here."""

# Modules are named, not imported, so that only a process with a neural learner loads torch.
LEARNERS = {
    "q-learning": ".learners.q_learning:QLearning",
    "sarsa": ".learners.sarsa:Sarsa",
    "dqn": ".learners.dqn:DQN",
    "reinforce": ".learners.reinforce:Reinforce",
    "a2c": ".learners.a2c:A2C",
    "a3c": ".learners.a3c:A3C",
    "ppo": ".learners.ppo:PPO",
    "ddpg": ".learners.ddpg:DDPG",
    "sac": ".learners.sac:SAC",
    "cql": ".learners.cql:CQL",
}
BASELINES = {
    "flat": ".baselines:Flat",
    "buy-and-hold": ".baselines:BuyAndHold",
    "equal-weight": ".baselines:EqualWeight",
    "momentum": ".baselines:Momentum",
    "mean-reversion": ".baselines:MeanReversion",
    "cross-momentum": ".baselines:CrossMomentum",
    "random": ".baselines:Random",
    "twap": ".baselines:Twap",
    "at-once": ".baselines:AtOnce",
    "post-and-wait": ".baselines:PostAndWait",
    "join-best": ".baselines:JoinBest",
    "avellaneda-stoikov": ".baselines:AvellanedaStoikov",
    "optimal": ".baselines:Optimal",
}
BUILT_IN = LEARNERS | BASELINES


def is_built_in(learner: type) -> bool:
    """A user's subclass is not, since it may act otherwise."""
    return learner.__module__.startswith(f"{__package__}.learners.")
