"""The parsers, on what the tools really print."""

import unittest

from measure import parsers
from measure.parsers import MeasureError

PERFTEST_LATENCY = """\
 local address: LID 0000 QPN 0x0011 PSN 0x5b1c2a
 #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]    t_avg[usec]    \
t_stdev[usec]   99% percentile[usec]   99.9% percentile[usec]
 8       200          10.08          116.61       10.22    \t       10.95       \t3.25   \t\t\
50.25   \t\t116.61
"""
PERFTEST_BANDWIDTH_HEADING = (
    " #bytes     #iterations    BW peak[MB/sec]    BW average[MB/sec]   MsgRate[Mpps]\n"
)
PERFTEST_BANDWIDTH_ROW = " 65536      100              0.00               55.54  \t\t   0.000889\n"
UCX_HEADING = (
    "iterations,99.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr\n"
)
IPERF3 = """{"end": {
"sum_sent": {"seconds": 0.030861, "bytes": 52428800, "bits_per_second": 13590952982.729012},
"sum_received": {"seconds": 0.030932, "bytes": 52428800, "bits_per_second": 13559756886.072676}}}"""


class Parsers(unittest.TestCase):
    def assert_near(self, value, expected):
        self.assertAlmostEqual(value / expected, 1, delta=0.001)

    def test_perftest_latency_is_the_mean(self):
        sample = parsers.perftest_latency(PERFTEST_LATENCY, halved=True)
        self.assert_near(sample["latency"], 10.95e-6)
        self.assert_near(sample["p99"], 50.25e-6)

    def test_a_halved_latency_counts_twice_in_the_time_of_the_run(self):
        halved = parsers.perftest_latency(PERFTEST_LATENCY, halved=True)
        whole = parsers.perftest_latency(PERFTEST_LATENCY, halved=False)
        self.assert_near(halved["seconds"], 4.38e-3)
        self.assert_near(whole["seconds"], 2.19e-3)

    def test_perftest_bandwidth_agrees_with_its_binary_megabytes(self):
        output = PERFTEST_BANDWIDTH_HEADING + PERFTEST_BANDWIDTH_ROW
        sample = parsers.perftest_bandwidth(output, 100)
        self.assert_near(sample["bandwidth"], 55.54 * 2**20)
        self.assert_near(sample["seconds"], 0.1125)
        self.assertEqual(sample["bytes"], 6553600)

    def test_a_warning_below_perftests_heading_is_passed_over(self):
        warning = "Conflicting CPU frequency values detected: 2596.1 != 3200.0.\n"
        output = PERFTEST_BANDWIDTH_HEADING + warning + PERFTEST_BANDWIDTH_ROW
        self.assert_near(parsers.perftest_bandwidth(output, 100)["rate"], 889)

    def test_perftests_figures_are_void_when_it_could_not_calibrate_its_clock(self):
        output = "Correlation coefficient r^2: 0.81 < 0.9\n" + PERFTEST_LATENCY
        self.assertRaises(parsers.Disturbed, parsers.perftest_latency, output, halved=True)

    def test_ucx_latency_is_of_the_whole_run(self):
        sample = parsers.ucx_latency(UCX_HEADING + "2000,0.246,0.150,0.172,50,44,6666666,5797241\n")
        self.assert_near(sample["latency"], 0.172e-6)
        self.assert_near(sample["p99"], 0.246e-6)
        self.assert_near(sample["seconds"], 688e-6)

    def test_ucx_bandwidth_agrees_with_its_binary_megabytes(self):
        output = UCX_HEADING + "2000,7.671,5.0,5.858,12500.00,10669.27,200000,170708\n"
        self.assert_near(parsers.ucx_bandwidth(output, 65536)["bandwidth"], 10669.27 * 2**20)

    def test_ucx_pads_a_small_count(self):
        output = UCX_HEADING + "  64,16.812,432.592,432.592,2311.65,2311.65,2312,2312\n"
        self.assertEqual(parsers.ucx_bandwidth(output, 2**20)["bytes"], 64 * 2**20)

    def test_iperf3_bandwidth_is_the_receivers_in_bytes(self):
        self.assert_near(parsers.iperf3_bandwidth(IPERF3)["bandwidth"], 13559756886 / 8)

    def test_qperf_latency_is_in_nanoseconds(self):
        sample = parsers.qperf_latency("tcp_lat:\n    latency  =  36365 ns\nquit:\n")
        self.assert_near(sample["latency"], 36.365e-6)

    def test_own_figures_pass_over_log_lines(self):
        output = "proverb: qp 7: credit = 0\nlatency = 2.5e-07\nmemory = 4096\n"
        self.assertEqual(parsers.own_figures(output), {"latency": 2.5e-7, "memory": 4096})

    def test_output_with_no_figure_is_an_error(self):
        stalled = PERFTEST_BANDWIDTH_HEADING + PERFTEST_BANDWIDTH_ROW.replace("889", "000")
        cases = [
            lambda: parsers.perftest_latency(PERFTEST_BANDWIDTH_ROW, halved=True),
            lambda: parsers.perftest_bandwidth(PERFTEST_BANDWIDTH_HEADING + " Failed 12\n", 1),
            lambda: parsers.perftest_bandwidth(stalled, 1),
            lambda: parsers.ucx_latency(UCX_HEADING),
            lambda: parsers.ucx_latency(UCX_HEADING.replace("99.0", "50.0") + "1,1,1,1,1,1,1,1"),
            lambda: parsers.ucx_bandwidth(UCX_HEADING + "2000,7.671", 8),
            lambda: parsers.iperf3_bandwidth('{"end": {}, "error": "unable to connect"}'),
            lambda: parsers.qperf_latency("    latency  =  36.4 us\n"),
            lambda: parsers.own_figures("latency = nan\n"),
        ]
        for index, case in enumerate(cases):
            with self.subTest(index):
                self.assertRaises(MeasureError, case)
