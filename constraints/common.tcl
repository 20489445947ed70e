# Shared by sqnet's Vivado scripts. They run from any folder, and write below vivado/build.

# Sets top, sources, part and period_ns; with a board also identity, tops and pins.
set here [file dirname [file normalize [info script]]]
set root [file dirname $here]
source [file join $here settings.tcl]
# The user's own settings, which sqnet never writes.
if {[file isfile [file join $here local.tcl]]} {
    source [file join $here local.tcl]
}

# Vivado takes lists of files, so that a path with spaces must be a list's element.
proc paths {args} {
    global root
    set found {}
    foreach name $args {
        set path [file join $root $name]
        if {![file isfile $path]} {
            error "$path is missing"
        }
        lappend found $path
    }
    return $found
}

# Empty and enter the working folder of one flow.
proc begin {flow} {
    global here
    set folder [file join $here build $flow]
    cd $here
    file delete -force $folder
    file mkdir $folder
    cd $folder
}

# The worst slack in ns for -setup or -hold.
proc slack {check} {
    set path [get_timing_paths $check -max_paths 1 -no_report_unconstrained]
    if {![llength $path] || ![string is double -strict [get_property SLACK $path]]} {
        error "no path is timed: the clock constraint did not apply"
    }
    return [get_property SLACK $path]
}

proc implement {} {
    opt_design
    place_design
    phys_opt_design
    route_design
}

# Report on the routed design, then fail unless it meets timing with spare_ns to spare.
proc sign_off {{spare_ns 0}} {
    report_utilization -file utilisation.rpt
    report_timing_summary -max_paths 10 -file timing.rpt
    report_power -file power.rpt
    set setup [expr {[slack -setup] - $spare_ns}]
    set hold [slack -hold]
    puts "sqnet: setup slack $setup ns, hold slack $hold ns; reports are in [pwd]"
    if {$setup < 0 || $hold < 0} {
        error "timing is not met; see [file join [pwd] timing.rpt], and lower --clock-mhz"
    }
}
