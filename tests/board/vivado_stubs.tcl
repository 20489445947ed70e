# Runs one of sqnet's scripts as `vivado -mode batch -source SCRIPT -tclargs ...` would:
#
#   tclsh vivado_stubs.tcl SCRIPT ...
#
# Each stub takes only the options listed for it, a subset of Vivado's, checks its
# arguments against the files and the state so far, and prints "call NAME ...". The environment
# sets SETUP_SLACK, HOLD_SLACK, PROGRESS and PS_MHZ.

proc need {condition message} {
    if {![uplevel [list expr $condition]]} {error "stub: $message"}
}

proc setting {name default} {
    expr {[info exists ::env($name)] ? $::env($name) : $default}
}

# `options` lists flags, and with = those that take a value. The body sees $opt(-x) and $rest.
proc stub {name options count {body {}}} {
    proc $name args [string map [list @NAME $name @OPTIONS "{$options}" @COUNT $count @BODY $body] {
        puts "call @NAME [join $args]"
        set rest {}
        while {[llength $args]} {
            set args [lassign $args word]
            if {"$word=" in @OPTIONS} {
                need {[llength $args]} "@NAME $word has no value"
                set args [lassign $args opt($word)]
            } elseif {$word in @OPTIONS} {
                set opt($word) 1
            } else {
                need {![regexp {^-[a-z]} $word]} "@NAME has no option $word"
                lappend rest $word
            }
        }
        need {[llength $rest] in {@COUNT}} "@NAME cannot take the arguments '$rest'"
        @BODY
    }]
}

proc slurp {path} {
    set file [open $path]
    try {read $file} finally {close $file}
}

proc spill {path text} {
    file mkdir [file dirname $path]
    set file [open $path w]
    puts $file $text
    close $file
}

proc forget {} {
    array unset ::S
    array set ::S {stage none project {} text {} xdc {} top {} pins {} joined {} clocks {} userid 0XFFFFFFFF}
}
forget

proc advance {from to} {
    need {$::S(stage) in $from} "cannot become $to when $::S(stage)"
    set ::S(stage) $to
}

proc add_sources {paths} {
    foreach path $paths {append ::S(text) [slurp $path]}
}

# The ports of a module that has been read, a bus as its bits.
proc ports_of {module} {
    need {[regexp "\nmodule $module \\((\[^;\]*);" $::S(text) -> head]} "no module $module"
    set ports {}
    foreach {- high name} [regexp -all -inline {put +\w+ +(?:\[(\d+):0\] )?(\w+)} $head] {
        if {$high eq ""} {lappend ports $name; continue}
        for {set bit 0} {$bit <= $high} {incr bit} {lappend ports "$name\[$bit\]"}
    }
    return $ports
}

proc check_part {part} {
    need {[regexp {^xc\w+-[\w-]+$} $part]} "unknown part $part"
}

# Projects, synthesis and implementation

stub create_project {-part= -force -in_memory} {0 2} {
    need {$::S(project) eq ""} "a project is open"
    check_part $opt(-part)
    set ::S(project) [expr {[info exists opt(-in_memory)] ? "memory" : $rest}]
}
stub close_project {} 0 forget
stub read_verilog {} 1 {add_sources [lindex $rest 0]}
stub add_files {-norecurse} 1 {
    need {$::S(project) ne ""} "no project is open"
    add_sources [lindex $rest 0]
}
stub read_xdc {} 1 {
    foreach path [lindex $rest 0] {
        if {$::S(stage) eq "none"} {lappend ::S(xdc) [slurp $path]} else {eval [slurp $path]}
    }
}
stub current_fileset {} 0 {return fileset}
stub current_design {} 0 {return design}
stub update_compile_order {-fileset=} 0 {need {$opt(-fileset) eq "sources_1"} "no such fileset"}
stub synth_design {-top= -part= -mode=} 0 {
    check_part $opt(-part)
    need {![info exists opt(-mode)] || $opt(-mode) eq "out_of_context"} "no such mode"
    advance none synthesised
    set ::S(ports) [ports_of [set ::S(top) $opt(-top)]]
    foreach text $::S(xdc) {eval $text}
    foreach {- module} [regexp -all -inline {\n  ([a-z]\w+) \w+ \(\n} $::S(text)] {ports_of $module}
    set ::S(pinned) [expr {![info exists opt(-mode)]}]
}
stub opt_design {} 0 {advance synthesised optimised}
stub place_design {} 0 {advance optimised placed}
stub phys_opt_design {} 0 {advance placed placed}
stub route_design {} 0 {advance placed routed}
stub get_runs {} 1 {need {$rest eq "impl_1"} "no run $rest"; return run}
stub launch_runs {-jobs=} 1 {
    need {$rest eq "impl_1" && $::S(top) eq "$::S(diagram)_wrapper"} "the top is not the wrapper"
    advance wrapped launched
}
stub wait_on_run {} 1 {advance launched finished}
stub open_run {} 1 {advance finished routed; array set ::S {clocks clk_fpga_0 pinned 0}}
foreach {name options} {report_utilization {} report_timing_summary -max_paths= report_power {}} {
    stub $name [concat -file= $options] 0 {advance routed routed; spill $opt(-file) report}
}
stub get_timing_paths {-setup -hold -max_paths= -no_report_unconstrained} 0 {
    if {[llength $::S(clocks)]} {return [expr {[info exists opt(-hold)] ? "HOLD" : "SETUP"}]}
}
stub write_checkpoint {-force} 1 {spill [lindex $rest 0] checkpoint}
stub write_bitstream {-force} 1 {
    advance routed routed
    if {$::S(pinned)} {
        foreach port $::S(ports) {
            foreach key {PACKAGE_PIN IOSTANDARD} {need {[info exists ::S($key,$port)]} "$port has no $key"}
        }
    }
    spill [lindex $rest 0] "$::S(top);UserID=$::S(userid);Version=stub"
}

# Properties

set PROPERTIES {
    fileset top  design BITSTREAM.CONFIG.USERID  core {display_name description}
    processing_system7 {
        CONFIG.PCW_USE_M_AXI_GP0 CONFIG.PCW_USE_S_AXI_HP0 CONFIG.PCW_S_AXI_HP0_DATA_WIDTH
        CONFIG.PCW_FPGA0_PERIPHERAL_FREQMHZ
    }
    axi_dma {CONFIG.c_include_sg CONFIG.c_sg_include_stscntrl_strm CONFIG.c_sg_length_width}
    smartconnect {CONFIG.NUM_SI CONFIG.NUM_MI}
    port {PACKAGE_PIN IOSTANDARD SLEW}
}
stub set_property {-dict=} {1 3} {
    foreach object [lindex $rest end] {
        set kind [expr {[info exists ::S(kind,$object)] ? $::S(kind,$object) : $object}]
        foreach {key value} [expr {[info exists opt(-dict)] ? $opt(-dict) : [lrange $rest 0 1]}] {
            need {$key in [dict get $::PROPERTIES $kind]} "$kind has no property $key"
            set ::S($key,$object) $value
            switch $key {
                top {ports_of [set ::S(top) $value]}
                BITSTREAM.CONFIG.USERID {
                    need {[regexp {^0x([0-9a-f]{8})$} $value -> ::S(userid)]} "bad user id $value"
                }
                PACKAGE_PIN {
                    need {$value ni $::S(pins)} "pin $value is used twice"
                    lappend ::S(pins) $value
                }
            }
        }
    }
}
stub get_property {} 2 {
    lassign $rest key object
    switch -glob $key,$object {
        SLACK,* {setting ${object}_SLACK 0.25}
        PROGRESS,run {setting PROGRESS 100%}
        CONFIG.PCW_ACT_FPGA0_PERIPHERAL_FREQMHZ,* {
            setting PS_MHZ $::S(CONFIG.PCW_FPGA0_PERIPHERAL_FREQMHZ,$object)
        }
        default {error "stub: $object has no property $key"}
    }
}

# Constraints

stub get_ports {-filter=} {0 1} {
    if {[info exists opt(-filter)]} {return $::S(ports)}
    set found {}
    foreach pattern [lindex $rest 0] {
        set matches [lsearch -all -inline $::S(ports) [string map {[ \\[ ] \\]} $pattern]]
        need {[llength $matches]} "no port matches $pattern"
        lappend found {*}$matches
    }
    foreach port $found {set ::S(kind,$port) port}
    return $found
}
stub all_outputs {} 0 {return outputs}
stub get_pins {} 1 {
    lassign [split $rest /] cell pin
    need {[regexp " $cell \\(\[^;\]*\\.$pin\\(" $::S(text)]} "no pin $rest"
}
stub create_clock {-name= -period=} 1 {
    need {$opt(-period) > 0} "bad period"
    lappend ::S(clocks) $opt(-name)
}
stub create_generated_clock {-name= -source= -divide_by=} 1 {lappend ::S(clocks) $opt(-name)}
stub set_false_path {-from= -to=} 0
foreach name {set_input_delay set_output_delay} {
    stub $name {-clock= -min -max} 2 {
        need {$opt(-clock) in $::S(clocks) && [string is double [lindex $rest 0]]} "bad delay"
    }
}

# Block designs. Every pin listed for an IP must be connected.

set CATALOGUE {
    xilinx.com:ip:processing_system7:5.5 {
        DDR FIXED_IO M_AXI_GP0 S_AXI_HP0 M_AXI_GP0_ACLK S_AXI_HP0_ACLK FCLK_CLK0 FCLK_RESET0_N
    }
    xilinx.com:ip:axi_dma:7.1 {
        S_AXI_LITE M_AXI_MM2S M_AXI_S2MM M_AXIS_MM2S S_AXIS_S2MM
        s_axi_lite_aclk m_axi_mm2s_aclk m_axi_s2mm_aclk axi_resetn
    }
    xilinx.com:ip:proc_sys_reset:5.0 {
        slowest_sync_clk ext_reset_in interconnect_aresetn peripheral_aresetn
    }
    xilinx.com:ip:smartconnect:1.0 {aclk aresetn}
}
stub create_bd_design {} 1 {advance none drawing; set ::S(diagram) $rest}
stub create_bd_cell {-type= -vlnv= -reference=} 1 {
    advance drawing drawing
    if {$opt(-type) eq "module"} {
        set ::S(kind,$rest) module
        set buses [regsub -all {\m([sm]_axis?)_\S+} [join [ports_of $opt(-reference)]] {\1}]
        set ::S(cell,$rest) [lsort -unique $buses]
    } else {
        set ::S(kind,$rest) [lindex [split $opt(-vlnv) :] 2]
        set ::S(cell,$rest) [dict get $::CATALOGUE $opt(-vlnv)]
    }
    return $rest
}
proc pins_of {cell} {
    set pins $::S(cell,$cell)
    if {$::S(kind,$cell) eq "smartconnect"} {
        foreach side {S M} {
            for {set n 0} {$n < $::S(CONFIG.NUM_${side}I,$cell)} {incr n} {lappend pins ${side}0${n}_AXI}
        }
    }
    return $pins
}
foreach name {get_bd_pins get_bd_intf_pins} {
    stub $name {} 1 {
        lassign [split $rest /] cell pin
        need {$pin in [pins_of $cell]} "no pin $rest"
        set wire [regexp -nocase {clk|reset} $pin]
        need {$wire == ([lindex [info level 0] 0] eq "get_bd_pins")} "$rest is of the other kind"
        return $rest
    }
}
stub get_bd_cells {} 1 {pins_of $rest; return $rest}
stub make_bd_intf_pins_external {} 1 {lappend ::S(joined) $rest}
stub connect_bd_net {} 2 {
    need {[lindex $rest 1] ni $::S(joined)} "[lindex $rest 1] has two drivers"
    lappend ::S(joined) {*}$rest
}
stub connect_bd_intf_net {} 2 {
    lassign $rest from to
    need {[string match -nocase "*/m* */s*" $rest]} "$from to $to is not master to slave"
    need {[regexp -nocase axis $from] == [regexp -nocase axis $to]} "$from and $to differ in kind"
    need {$from ni $::S(joined) && $to ni $::S(joined)} "$from or $to is connected already"
    lappend ::S(joined) $from $to
}
stub assign_bd_address {} 0 {advance drawing addressed}
stub validate_bd_design {} 0 {
    advance addressed valid
    foreach key [array names ::S cell,*] {
        set cell [string range $key 5 end]
        foreach pin [pins_of $cell] {need {"$cell/$pin" in $::S(joined)} "$cell/$pin is loose"}
    }
}
stub save_bd_design {} 0 {advance valid saved}
stub get_files {} 1 {need {$rest eq "$::S(diagram).bd"} "no file $rest"; return $rest}
stub generate_target {} 2 {
    advance saved generated
    lassign $::S(project) name folder
    spill $folder/$name.gen/sources_1/bd/$::S(diagram)/hw_handoff/$::S(diagram).hwh hand-off
}
stub make_wrapper {-top -import -files=} 0 {
    advance generated wrapped
    append ::S(text) "\nmodule $::S(diagram)_wrapper ();"
}

# The IP packager

namespace eval ipx {}
stub ipx::package_project {-root_dir= -vendor= -library= -taxonomy= -import_files} 0 {
    need {$::S(project) ni {{} memory} && $::S(top) ne ""} "there is no project with a top"
    set ::S(ip) $opt(-root_dir)
}
stub ipx::current_core {} 0 {need {[info exists ::S(ip)]} "no core is open"; return core}
foreach name {create_xgui_files update_checksums check_integrity} {stub ipx::$name {} 1}
stub ipx::save_core {} 1 {spill $::S(ip)/component.xml component}

set argv [lassign $argv script]
source $script
