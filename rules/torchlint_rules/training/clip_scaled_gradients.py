import libcst as cst

from torchlint.authoring import Fix
from torchlint.syntax import nodes
from torchlint_rules.training._actions import Act, Action, Actions, limit_of
from torchlint_rules.training._move_fixes import MoveEdits
from torchlint_rules.training._scaling import Scaling
from torchlint_rules.training._timeline import Timeline
from torchlint_rules.training._timeline_rule import TimelineRule


class ClipScaledGradients(TimelineRule):
    """Gradients that are clipped while a `GradScaler` still has them scaled.

    ## Why it matters

    `scaler.scale(loss).backward()` multiplies the gradients by a large factor, 65,536 at first, and `scaler.step()`
    divides by it again. A clip in between compares the limit with the scaled gradients, so it always bites, and the
    step then shrinks them by that factor. Nothing is raised, but training under mixed precision barely moves.

    ## Example

    ```python
    def train_step(model, optimizer, scaler, x):
        optimizer.zero_grad()
        scaler.scale(model(x).sum()).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
    ```

    Use instead:

    ```python
    def train_step(model, optimizer, scaler, x):
        optimizer.zero_grad()
        scaler.scale(model(x).sum()).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
    ```

    ## Not reported

    A limit that is infinite or involves `get_scale()`, a clip on a branch without the scaler, a framework's own clip
    such as `accelerator.clip_grad_norm_`, a scaler made with `enabled=False`, and one that a helper unscales, or that
    is first handed to code outside the project.

    ## Fix safety

    The fix calls `unscale_` before the clip, or moves a later call there. It is unsafe because the updates become much
    larger. It is offered only when the scaler steps one optimizer, and does so after every clip: under gradient
    accumulation, a second `unscale_` before the step would raise.
    """

    code = "TL604"
    help = "Call `scaler.unscale_(optimizer)` before clipping, once for each step"

    def check(self, timeline: Timeline) -> None:
        scaling = Scaling(timeline)
        for clip in timeline.of(Act.CLIP):
            if (step := scaling.step_after_scaled(clip)) and self._has_plain_limit(clip):
                self.report_event(
                    clip,
                    f"`{clip.callee}` clips gradients that are still scaled, so the update all but vanishes",
                    self._unscale(scaling, clip, step) if clip.home is self.model else None,
                    (step, "they are unscaled only here"),
                )

    def _has_plain_limit(self, clip: Action) -> bool:
        limit = limit_of(clip)
        if limit is None or self.model.analysis(Actions).only_measures(clip):
            return False
        return not clip.home.flow.depends_on(limit, lambda part: nodes.last_name(part) == "get_scale")

    def _unscale(self, scaling: Scaling, clip: Action, step: Action) -> Fix | None:
        scaler, optimizer = step.scaler and nodes.dotted(step.scaler.node), nodes.dotted(step.subject.node)
        place = scaling.place_to_unscale(clip, step) if scaler and optimizer and step.frame is clip.frame else None
        if place is None or not self._are_known_at(place, step):
            return None
        title = f"Call `{scaler}.unscale_({optimizer})` first"
        unscales = self.model.analysis(Actions).near(clip.node, Act.UNSCALE)
        if not unscales:
            insertion = self.edit.statements.insert_before(place, f"{scaler}.unscale_({optimizer})")
            return Fix.unsafe(title, insertion) if insertion else None
        late = self.tree.statement_of(unscales[0].node)
        moves = self.model.analysis(MoveEdits)
        anchor = moves.sibling_around(place, late) if len(unscales) == 1 else None
        edits = moves.before(late, anchor) if anchor else None
        return Fix.unsafe(title, *edits) if edits else None

    def _are_known_at(self, place: cst.CSTNode, step: Action) -> bool:
        """Whether the step's names for the scaler and the optimizer mean the same there."""
        variables = self.model.variables
        roots = (nodes.root_name(part.node) for part in (step.scaler, step.subject) if part)
        return all(
            root and variables.reaching(root.value, place).bindings == variables.reaching(root.value, root).bindings
            for root in roots
        )
