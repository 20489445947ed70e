// Stand-ins, for simulation, for the vendors' clock primitives in a board's top.
//
// Each PLL passes its input on, so that one edge of sysclk is one clock of the core. It stops the
// run if its settings are out of range or, where SQNET_MHZ is defined, give another rate. The
// Lattice PLLs are not told their input's rate, and need SQNET_OSCILLATOR_MHZ for those checks.

module sqnet_pll_stand_in #(
  parameter real INNER_MHZ = 0, LEAST_MHZ = 0, MOST_MHZ = 0, OUT_MHZ = 0
) (
  input clock, reset,
  output locked
);
  initial
    if (INNER_MHZ != 0) begin
      if (INNER_MHZ < LEAST_MHZ || INNER_MHZ > MOST_MHZ) $fatal(1, "the PLL is out of range");
`ifdef SQNET_MHZ
      if (OUT_MHZ < 0.999 * `SQNET_MHZ || OUT_MHZ > 1.001 * `SQNET_MHZ)
        $fatal(1, "the PLL gives %f MHz", OUT_MHZ);
`endif
    end

  reg [3:0] edges = 0;
  always @(posedge clock) edges <= reset ? 4'd0 : edges + {3'd0, !locked};
  assign locked = edges[3];
endmodule

`ifndef SQNET_OSCILLATOR_MHZ
`define SQNET_OSCILLATOR_MHZ 0
`endif

module MMCME2_BASE #(
  parameter real CLKIN1_PERIOD = 0.0, CLKFBOUT_MULT_F = 5.0,
  parameter CLKOUT4_CASCADE = "FALSE",
  parameter integer CLKOUT4_DIVIDE = 1, CLKOUT6_DIVIDE = 1
) (
  input CLKIN1, CLKFBIN, PWRDWN, RST,
  output CLKFBOUT, CLKFBOUTB, CLKOUT0, CLKOUT0B, CLKOUT1, CLKOUT1B, CLKOUT2, CLKOUT2B,
  output CLKOUT3, CLKOUT3B, CLKOUT4, CLKOUT5, CLKOUT6, LOCKED
);
  localparam real INNER_MHZ = 1000 / CLKIN1_PERIOD * CLKFBOUT_MULT_F;
  /* verilator lint_off WIDTHEXPAND */
  localparam integer DIVIDE = CLKOUT4_DIVIDE * (CLKOUT4_CASCADE == "TRUE" ? CLKOUT6_DIVIDE : 1);
  /* verilator lint_on WIDTHEXPAND */
  initial if (CLKOUT4_DIVIDE > 128 || CLKOUT6_DIVIDE > 128) $fatal(1, "the MMCM is out of range");
  sqnet_pll_stand_in #(INNER_MHZ, 600, 1200, INNER_MHZ / DIVIDE) pll (
    CLKIN1, RST || PWRDWN || !CLKFBIN, LOCKED
  );
  assign CLKFBOUT = 1;
  assign CLKOUT4 = CLKIN1;
endmodule

module BUFG (input I, output O);
  assign O = I;
endmodule

module ODDR (input C, CE, D1, D2, R, S, output Q);
  assign Q = CE && !R && !S && (C ? D1 : D2);
endmodule

module EHXPLLL #(
  parameter integer CLKI_DIV = 1, CLKFB_DIV = 1, CLKOP_DIV = 8, CLKOP_CPHASE = 0,
  parameter CLKOP_ENABLE = "ENABLED", FEEDBK_PATH = "CLKOP"
) (
  input CLKI, CLKFB, RST, STDBY, PHASESEL0, PHASESEL1, PHASEDIR, PHASESTEP, PHASELOADREG,
  input PLLWAKESYNC, ENCLKOP,
  output CLKOP, LOCK
);
  localparam real OUT_MHZ = 1.0 * `SQNET_OSCILLATOR_MHZ * CLKFB_DIV / CLKI_DIV;
  sqnet_pll_stand_in #(OUT_MHZ * CLKOP_DIV, 400, 800, OUT_MHZ) pll (CLKI, RST || STDBY, LOCK);
  assign CLKOP = CLKI;
endmodule

module SB_PLL40_CORE #(
  parameter FEEDBACK_PATH = "SIMPLE",
  parameter integer DIVR = 0, DIVF = 0, DIVQ = 0, FILTER_RANGE = 0
) (
  input REFERENCECLK, RESETB, BYPASS,
  output PLLOUTGLOBAL, LOCK
);
  localparam real INNER_MHZ = 1.0 * `SQNET_OSCILLATOR_MHZ * (DIVF + 1) / (DIVR + 1);
  sqnet_pll_stand_in #(INNER_MHZ, 533, 1066, INNER_MHZ / (1 << DIVQ)) pll (
    REFERENCECLK, !RESETB || BYPASS, LOCK
  );
  assign PLLOUTGLOBAL = REFERENCECLK;
endmodule

module SB_PLL40_PAD #(
  parameter FEEDBACK_PATH = "SIMPLE",
  parameter integer DIVR = 0, DIVF = 0, DIVQ = 0, FILTER_RANGE = 0
) (
  input PACKAGEPIN, RESETB, BYPASS,
  output PLLOUTGLOBAL, LOCK
);
  SB_PLL40_CORE #(FEEDBACK_PATH, DIVR, DIVF, DIVQ, FILTER_RANGE) core (
    PACKAGEPIN, RESETB, BYPASS, PLLOUTGLOBAL, LOCK
  );
endmodule
