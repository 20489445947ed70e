"""What a core looks like from outside: its beats, probe points and timing."""

from dataclasses import dataclass

from sqnet.graph.quantised import QuantGraph


@dataclass(frozen=True)
class Field:
    """``count`` values of ``bits`` each, side by side from bit ``offset`` of a beat."""

    offset: int
    bits: int
    count: int = 1
    signed: bool = False

    @property
    def end(self) -> int:
        return self.offset + self.bits * self.count


@dataclass(frozen=True)
class Ports:
    """The layout of ``s_axis_tdata`` and ``m_axis_tdata``, each padded to whole bytes.

    A beat is one pixel with all its channels, both ways. ``label`` holds the kind's decisions: a
    class, a bit for each label, or nothing. ``bad_frame`` is zero before a result's last beat.
    """

    input_bits: int
    values: Field
    output_bits: int
    label: Field
    bad_frame: Field
    scores: Field

    @classmethod
    def of(cls, graph: QuantGraph) -> "Ports":
        x, y = graph.input_format, graph.output.out
        values = Field(0, x.bits, graph.input_shape.channels, x.signed)
        label = Field(0, *graph.kind.decision_field(graph.score_count))
        bad_frame = Field(label.end, 1)
        scores = Field(bad_frame.end, y.bits, graph.score_count, y.signed)
        input_bits, output_bits = (-(-field.end // 8) * 8 for field in (values, scores))
        return cls(input_bits, values, output_bits, label, bad_frame, scores)


@dataclass(frozen=True)
class Probe:
    """Wires ``<signal>_valid`` and ``<signal>_data`` in the top module, which show a tensor.

    Each clock with valid high carries ``pixels`` neighbours of one row × ``channels`` codes of the
    tensor's format, channels first from bit 0. Beats run through channel blocks, then along the
    row, then down. Lanes past the last channel or the row's end mean nothing.
    """

    tensor: str
    signal: str
    pixels: int
    channels: int


@dataclass(frozen=True)
class Timing:
    """Clock counts with input always offered and output always taken."""

    #: From the edge that accepts a sample's first beat to the first that can take its last result
    #: beat.
    latency_cycles: int
    #: Between the first beats of consecutive samples.
    interval_cycles: int
    #: The most that ``s_axis_tready`` stays low after a reset or the last weight write.
    startup_cycles: int
