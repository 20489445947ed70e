# Build bitstreams for the board: one for each of the design's tops, or for those named.
#
#   vivado -mode batch -source vivado/build.tcl [-tclargs overlay|standalone|serial]
#
# A design that misses timing gets reports but no bitstream.

source [file join [file dirname [info script]] common.tcl]

proc build_overlay {} {
    global here root top sources part period_ns identity
    set stem [file join $root overlay $top]
    file delete $stem.bit $stem.hwh
    begin overlay
    create_project overlay project -part $part
    add_files -norecurse [paths {*}$sources rtl/${top}_overlay.v]
    update_compile_order -fileset sources_1
    source [file join $here block_design.tcl]

    # The driver sets the clock to period_ns, which Vivado's own dividers may have rounded up.
    set timed_mhz [get_property CONFIG.PCW_ACT_FPGA0_PERIPHERAL_FREQMHZ [get_bd_cells ps]]
    set spare_ns [expr {max(0, 1000.0 / $timed_mhz - $period_ns)}]

    set diagram [get_files ${top}_system.bd]
    generate_target all $diagram
    make_wrapper -top -import -files $diagram
    set_property top ${top}_system_wrapper [current_fileset]
    update_compile_order -fileset sources_1
    launch_runs impl_1 -jobs 4
    wait_on_run impl_1
    if {[get_property PROGRESS [get_runs impl_1]] ne "100%"} {
        error "the overlay did not build; see the logs below [pwd]"
    }
    open_run impl_1
    sign_off $spare_ns

    # The driver reads this from the file's header before it programs the board.
    set_property BITSTREAM.CONFIG.USERID 0x[string range $identity 8 end] [current_design]
    write_bitstream -force $top.bit
    # The hand-off is below overlay.gen, or overlay.srcs in older versions of Vivado.
    file copy [lindex [glob project/overlay.*/sources_1/bd/*/hw_handoff/${top}_system.hwh] 0] $stem.hwh
    file copy $top.bit $stem.bit
    close_project
    puts "sqnet: wrote $stem.bit; copy the overlay folder to the board"
}

proc build_on_pins {kind} {
    global top sources part pins
    begin $kind
    create_project -in_memory -part $part
    read_verilog [paths {*}$sources rtl/${top}_$kind.v]
    read_xdc [paths $pins]
    synth_design -top ${top}_$kind -part $part
    implement
    sign_off
    write_bitstream -force ${top}_$kind.bit
    close_project
    puts "sqnet: wrote [file join [pwd] ${top}_$kind.bit]"
}

foreach wanted $argv {
    if {$wanted ni $tops} {
        error "this design has [join $tops { and }], not '$wanted'"
    }
}
foreach wanted [expr {[llength $argv] ? $argv : $tops}] {
    if {$wanted eq "overlay"} {
        build_overlay
    } else {
        build_on_pins $wanted
    }
}
