"""An example of a team's own rules. torchlint finds them in every module of this package."""
