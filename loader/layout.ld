/* Written by bench/layout. It puts the functions that a start runs side by side, which saves page
   faults. It moves code, and adds or removes none. */
SECTIONS {
  .text.start : {
    *crt*.o(.text*) *(.text.main)
    *:*-cpu_intel.o(.text*) *:*-sha256-x86_64-elf.o(.text*) *:_Fork.o(.text*) *:_exit.o(.text*) *:access.o(.text*)
    *:bind.o(.text*) *:brk.o(.text*) *:bsd-_setjmp.o(.text*) *:canonicalize.o(.text*) *:chdir.o(.text*)
    *:clock_gettime.o(.text*) *:close.o(.text*) *:close_nocancel.o(.text*) *:closedir.o(.text*) *:ctype-info.o(.text*)
    *:cxa_atexit.o(.text*) *:dirfd.o(.text*) *:dl-debug.o(.text*) *:dl-early_allocate.o(.text*)
    *:dl-find_object.o(.text*) *:dl-load.o(.text*) *:dl-lookup.o(.text*) *:dl-object.o(.text*) *:dl-origin.o(.text*)
    *:dl-reloc-static-pie.o(.text*) *:dl-reloc.o(.text*) *:dl-setup_hash.o(.text*) *:dl-support.o(.text*)
    *:dl-tls.o(.text*) *:dl-tls_init_tp.o(.text*) *:dl-tunables.o(.text*) *:dup2.o(.text*) *:elision-conf.o(.text*)
    *:errno-loc.o(.text*) *:exit.o(.text*) *:fcntl64.o(.text*) *:fcntl_nocancel.o(.text*) *:fork.o(.text*)
    *:fstat64.o(.text*) *:fstatat64.o(.text*) *:futimens.o(.text*) *:genops.o(.text*) *:getcwd.o(.text*)
    *:getdents64.o(.text*) *:getegid.o(.text*) *:getenv.o(.text*) *:geteuid.o(.text*) *:getpid.o(.text*)
    *:getrandom.o(.text*) *:getrlimit64.o(.text*) *:getsockname.o(.text*) *:getuid.o(.text*) *:init-first.o(.text*)
    *:init-misc.o(.text*) *:isatty.o(.text*) *:libc-cleanup.o(.text*) *:libc-start.o(.text*) *:libc-tls.o(.text*)
    *:libc_early_init.o(.text*) *:libc_sigaction.o(.text*) *:listen.o(.text*) *:lseek64.o(.text*) *:malloc.o(.text*)
    *:memchr.o(.text*) *:memcmp-avx2-movbe.o(.text*) *:memcmp.o(.text*) *:memcpy.o(.text*)
    *:memmove-avx-unaligned-erms.o(.text*) *:memmove.o(.text*) *:mempcpy.o(.text*)
    *:memset-avx2-unaligned-erms.o(.text*) *:memset.o(.text*) *:mkdir.o(.text*) *:mkdirat.o(.text*) *:mount.o(.text*)
    *:mprotect.o(.text*) *:open64.o(.text*) *:open64_nocancel.o(.text*) *:openat64.o(.text*) *:opendir.o(.text*)
    *:poll.o(.text*) *:prctl.o(.text*) *:pread64.o(.text*) *:pthread_mutex_conf.o(.text*) *:pthread_mutex_lock.o(.text*)
    *:pthread_mutex_unlock.o(.text*) *:pthread_sigmask.o(.text*) *:rawmemchr.o(.text*) *:read.o(.text*)
    *:readdir64.o(.text*) *:readlink.o(.text*) *:recv.o(.text*) *:recvmsg.o(.text*) *:register-atfork.o(.text*)
    *:sbrk.o(.text*) *:send.o(.text*) *:sendmsg.o(.text*) *:setjmp.o(.text*) *:setsockopt.o(.text*)
    *:sigaction.o(.text*) *:sigfillset.o(.text*) *:sigjmp.o(.text*) *:signal.o(.text*) *:signalfd.o(.text*)
    *:socket.o(.text*) *:socketpair.o(.text*) *:stpcpy.o(.text*) *:stpncpy.o(.text*) *:strcasecmp.o(.text*)
    *:strcasecmp_l.o(.text*) *:strchr.o(.text*) *:strchrnul.o(.text*) *:strcmp-avx2.o(.text*) *:strcmp.o(.text*)
    *:strcpy.o(.text*) *:strcspn.o(.text*) *:strdup.o(.text*) *:strlen-avx2.o(.text*) *:strlen.o(.text*)
    *:strncase.o(.text*) *:strncmp.o(.text*) *:strncpy.o(.text*) *:strnlen.o(.text*) *:strpbrk.o(.text*)
    *:strrchr-avx2.o(.text*) *:strrchr.o(.text*) *:strspn.o(.text*) *:strstr.o(.text*) *:syscall.o(.text*)
    *:tcgetattr.o(.text*) *:unshare.o(.text*) *:utimensat.o(.text*) *:wait4.o(.text*) *:waitpid.o(.text*)
    *:wcslen.o(.text*) *:wcsnlen.o(.text*) *:wmemchr.o(.text*) *:wmemset.o(.text*) *:write.o(.text*)
    *(
      .text*._RINvNtCs*_3std2io19default_read_to_endRNtNtB4_2fs4FileEB4_
      .text*._RINvNvMs2_NtCs*_5alloc7raw_vecINtB8_11RawVecInnerpE7reserve21do_reserve_and_handleNtNtBa_5alloc6GlobalEBa_
      .text*._RINvNvMs2_NtCs*_5alloc7raw_vecINtB8_11RawVecInnerpE7reserve21do_reserve_and_handleNtNtBa_5alloc6GlobalECs*_3std
      .text*._RNCINvMNtNtCs*_4core3net6parserNtB5_6Parser11read_numbertE0B9_
      .text*._RNCNvNtNtNtCs*_3std3sys3env4unix6getenv0B9_
      .text*._RNvCs*_7___rustc12___rust_alloc
      .text*._RNvMNtNtCs*_4core3net6parserNtB2_6Parser14read_ipv4_addr
      .text*._RNvMNtNtCs*_4core3net6parserNtB2_6Parser14read_ipv6_addr
      .text*._RNvMNtNtNtNtCs*_3std3sys3pal4unix4timeNtB2_8Timespec3now
      .text*._RNvMs16_NtCs*_3std4pathNtB6_4Path13__strip_prefix
      .text*._RNvMs16_NtCs*_3std4pathNtB6_4Path5__join
      .text*._RNvMs16_NtCs*_3std4pathNtB6_4Path6parent
      .text*._RNvMs3_NtCs*_5alloc3stre12to_lowercase
      .text*._RNvMs3_NtCs*_5alloc7raw_vecINtB5_6RawVecINtNtCs*_9addr2line8function15InlinedFunctionINtNtNtCs*_5gimli4read12endian_slice11EndianSliceNtNtB1M_9endianity12LittleEndianEEE8grow_oneCs*_3std
      .text*._RNvMs3_NtCs*_5alloc7raw_vecINtB5_6RawVecINtNtNtCs*_5gimli4read4unit14AttributeValueINtNtBR_12endian_slice11EndianSliceNtNtBT_9endianity12LittleEndianEjEE8grow_oneCs*_3std
      .text*._RNvMs4_NtCs*_5alloc7raw_vecNtB5_11RawVecInner11finish_growB7_
      .text*._RNvMs4_NtCs*_5alloc7raw_vecNtB5_11RawVecInner11finish_growCs*_3std
      .text*._RNvMs5_NtNtCs*_3std2io5errorNtB5_5Error4kind.399
      .text*._RNvMs7_NtNtCs*_3std3net3tcpNtB5_11TcpListener10local_addr
      .text*._RNvMs8_NtCs*_3std4pathNtB5_10Components25parse_next_component_back
      .text*._RNvMs8_NtCs*_3std4pathNtB5_10Components7as_path
      .text*._RNvMsF_NtCs*_3std2fsNtB5_10DirBuilder7__create
      .text*._RNvMs_NtNtCs*_5alloc3ffi5c_strNtB4_7CString19__from_vec_unchecked
      .text*._RNvMsa_NtCs*_4core3fmtNtB5_9Formatter12pad_integral
      .text*._RNvMsa_NtCs*_4core3fmtNtB5_9Formatter3pad
      .text*._RNvMsi_NtNtNtCs*_3std3sys2fs4unixNtB5_4File6open_c
      .text*._RNvMsl_NtCs*_3std2fsNtB5_11OpenOptions5__open
      .text*._RNvMsn_NtCs*_5alloc4syncINtB5_3ArcNtNtNtNtCs*_3std3sys2fs4unix12InnerReadDirE9drop_slowBO_
      .text*._RNvMsr_NtCs*_3std4pathNtB5_7PathBuf3pop
      .text*._RNvMsr_NtCs*_3std4pathNtB5_7PathBuf5__push
      .text*._RNvMsu_NtNtCs*_4core3str7patternNtB5_11StrSearcher3new
      .text*._RNvNtCs*_3std2fs24buffer_capacity_required
      .text*._RNvNtCs*_3std3env11current_dir
      .text*._RNvNtCs*_3std3env11current_exe
      .text*._RNvNtCs*_3std3env7__var_os
      .text*._RNvNtCs*_3std3env7args_os
      .text*._RNvNtCs*_4core3fmt5write
      .text*._RNvNtCs*_5alloc5boxed14box_new_uninit.410
      .text*._RNvNtNtCs*_3std3sys2fs12canonicalize
      .text*._RNvNtNtCs*_3std3sys2fs16symlink_metadata
      .text*._RNvNtNtCs*_3std3sys2fs8metadata
      .text*._RNvNtNtCs*_3std3sys2fs8read_dir
      .text*._RNvNtNtCs*_3std3sys2fs9read_link
      .text*._RNvNtNtCs*_4core3str8converts9from_utf8
      .text*._RNvNtNtCs*_4core5slice6memchr7memrchr
      .text*._RNvNtNtNtCs*_3std3sys2fs4unix12canonicalize
      .text*._RNvNtNtNtCs*_3std3sys2fs4unix8readlink
      .text*._RNvNtNtNtCs*_3std3sys2fs4unix9try_statx
      .text*._RNvNtNtNtCs*_3std3sys6random5linux19hashmap_random_keys
      .text*._RNvNtNtNtNtCs*_3std3sys3pal4unix2os5chdir
      .text*._RNvNvMNtNtCs*_4core3net6parserNtB4_6Parser14read_ipv6_addr11read_groups
      .text*._RNvNvMsa_NtCs*_4core3fmtNtB7_9Formatter12pad_integral12write_prefix
      .text*._RNvNvNtCs*_3std2fs4read5inner
      .text*._RNvNvNtCs*_3std2fs5write5inner
      .text*._RNvNvNtCs*_5alloc3fmt6format12format_inner
      .text*._RNvNvNtNtNtNtCs*_3std3sys4args4unix3imp15ARGV_INIT_ARRAY12init_wrapper
      .text*._RNvXs1Y_NtCs*_3std4pathNtB6_9ComponentNtNtCs*_4core3cmp9PartialEq2eq
      .text*._RNvXs3_NtNtNtCs*_4core3fmt3num3imptNtB9_7Display3fmt
      .text*._RNvXs8_NtNtNtCs*_4core3fmt3num3impmNtB9_7Display3fmt
      .text*._RNvXs9_NtNtNtCs*_4core3fmt3num3implNtB9_7Display3fmt
      .text*._RNvXsB_NtCs*_3std2fsNtB5_7ReadDirNtNtNtNtCs*_4core4iter6traits8iterator8Iterator4next
      .text*._RNvXsB_NtNtCs*_4core5slice3cmptNtB5_13SliceContains14slice_contains
      .text*._RNvXsC_NtNtCs*_4core3fmt3numyNtB7_8LowerHex3fmt
      .text*._RNvXsZ_NtCs*_5alloc6stringNtB5_6StringNtNtCs*_4core3fmt5Write9write_str
      .text*._RNvXsZ_NtCs*_5alloc6stringNtB5_6StringNtNtCs*_4core3fmt5Write9write_str.401
      .text*._RNvXs_NvMs_NtNtCs*_5alloc3ffi5c_strNtB9_7CString3newRShNtB4_11SpecNewImpl13spec_new_impl
      .text*._RNvXsc_NtNtNtCs*_3std3sys2fs4unixNtB5_9DirStreamNtNtNtCs*_4core3ops4drop4Drop4drop
      .text*._RNvXsi_NtCs*_3std4pathNtB5_10ComponentsNtNtNtNtCs*_4core4iter6traits8iterator8Iterator4next
      .text*._RNvXsj_NtCs*_3std4pathNtB5_10ComponentsNtNtNtNtCs*_4core4iter6traits12double_ended19DoubleEndedIterator9next_back
      .text*._RNvXsl_NtCs*_3std4pathNtB5_10ComponentsNtNtCs*_4core3cmp9PartialEq2eq
      .text*._RNvXsq_NtCs*_5alloc6stringNtB5_6StringNtNtCs*_4core3fmt7Display3fmt
      .text*._RNvXsv_NtNtCs*_4core3str7patternNtB5_11StrSearcherNtB5_8Searcher10next_match
      .text*._ZN100_$LT$core..iter..adapters..skip..Skip$LT$I$GT$$u20$as$u20$core..iter..traits..iterator..Iterator$GT$8try_fold17h*
      .text*._ZN101_$LT$alloc..vec..Vec$LT$T$C$A$GT$$u20$as$u20$alloc..vec..spec_extend..SpecExtend$LT$$RF$T$C$I$GT$$GT$11spec_extend17h*
      .text*._ZN102_$LT$core..iter..adapters..map..Map$LT$I$C$F$GT$$u20$as$u20$core..iter..traits..iterator..Iterator$GT$4next17h*
      .text*._ZN102_$LT$core..iter..adapters..map..Map$LT$I$C$F$GT$$u20$as$u20$core..iter..traits..iterator..Iterator$GT$9size_hint17h*
      .text*._ZN104_$LT$core..iter..adapters..cloned..Cloned$LT$I$GT$$u20$as$u20$core..iter..traits..iterator..Iterator$GT$4next17h*
      .text*._ZN104_$LT$core..iter..adapters..copied..Copied$LT$I$GT$$u20$as$u20$core..iter..traits..iterator..Iterator$GT$9size_hint17h*
      .text*._ZN106_$LT$core..iter..adapters..GenericShunt$LT$I$C$R$GT$$u20$as$u20$core..iter..traits..iterator..Iterator$GT$4next17h*
      .text*._ZN106_$LT$core..iter..adapters..GenericShunt$LT$I$C$R$GT$$u20$as$u20$core..iter..traits..iterator..Iterator$GT$8try_fold17h*
      .text*._ZN106_$LT$core..iter..adapters..chain..Chain$LT$A$C$B$GT$$u20$as$u20$core..iter..traits..iterator..Iterator$GT$4next17h*
      .text*._ZN106_$LT$core..iter..adapters..chain..Chain$LT$A$C$B$GT$$u20$as$u20$core..iter..traits..iterator..Iterator$GT$9size_hint17h*
      .text*._ZN108_$LT$core..iter..adapters..filter..Filter$LT$I$C$P$GT$$u20$as$u20$core..iter..traits..iterator..Iterator$GT$4next17h*
      .text*._ZN114_$LT$core..iter..adapters..flatten..FlatMap$LT$I$C$U$C$F$GT$$u20$as$u20$core..iter..traits..iterator..Iterator$GT$4next17h*
      .text*._ZN115_$LT$core..iter..adapters..filter_map..FilterMap$LT$I$C$F$GT$$u20$as$u20$core..iter..traits..iterator..Iterator$GT$4next17h*
      .text*._ZN115_$LT$core..iter..adapters..skip_while..SkipWhile$LT$I$C$P$GT$$u20$as$u20$core..iter..traits..iterator..Iterator$GT$8try_fold17h*
      .text*._ZN12sandbox_load4plan11environment11Environment3set17h*
      .text*._ZN12sandbox_load4plan11environment11Environment6expand17h*
      .text*._ZN12sandbox_load4plan12restrictions42_$LT$impl$u20$sandbox_load..plan..Plan$GT$8appeared17h*
      .text*._ZN12sandbox_load4plan12restrictions45_$LT$impl$u20$sandbox_load..plan..Planner$GT$16check_hard_links17h*
      .text*._ZN12sandbox_load4plan12restrictions45_$LT$impl$u20$sandbox_load..plan..Planner$GT$4look17h*
      .text*._ZN12sandbox_load4plan12restrictions45_$LT$impl$u20$sandbox_load..plan..Planner$GT$5cover17h*
      .text*._ZN12sandbox_load4plan4Plan11with_review17h*
      .text*._ZN12sandbox_load4plan4glob6search17h*
      .text*._ZN12sandbox_load4plan4host4Host8planning17h*
      .text*._ZN12sandbox_load4plan5masks45_$LT$impl$u20$sandbox_load..plan..Planner$GT$5masks28_$u7b$$u7b$closure$u7d$$u7d$17h*
      .text*._ZN12sandbox_load4plan5paths13Tree$LT$T$GT$5entry17h*
      .text*._ZN12sandbox_load4plan6decide7summary10restricted17h*
      .text*._ZN12sandbox_load4plan6decide7summary7granted17h*
      .text*._ZN12sandbox_load4plan6decide7summary7summary17h*
      .text*._ZN12sandbox_load4plan6grants45_$LT$impl$u20$sandbox_load..plan..Planner$GT$21without_planted_links28_$u7b$$u7b$closure$u7d$$u7d$17h*
      .text*._ZN12sandbox_load4plan6grants8writable17h*
      .text*._ZN12sandbox_load4plan6layers45_$LT$impl$u20$sandbox_load..plan..Planner$GT$6layers17h*
      .text*._ZN12sandbox_load4plan7aliases2of17h*
      .text*._ZN12sandbox_load4plan7context7Context4here17h*
      .text*._ZN12sandbox_load4plan7context7Context4text17h*
      .text*._ZN12sandbox_load4plan7context7Context6expand17h*
      .text*._ZN12sandbox_load4plan7network7Network13gateway_ports17h*
      .text*._ZN12sandbox_load4plan7resolve8Resolver6follow17h*
      .text*._ZN12sandbox_load4plan7resolve8Resolver7resolve17h*
      .text*._ZN12sandbox_load4plan7resolve8Resolver8existing17h*
      .text*._ZN12sandbox_load4plan7scratch45_$LT$impl$u20$sandbox_load..plan..Planner$GT$10fresh_path17h*
      .text*._ZN12sandbox_load4plan7scratch45_$LT$impl$u20$sandbox_load..plan..Planner$GT$7scratch28_$u7b$$u7b$closure$u7d$$u7d$17h*
      .text*._ZN12sandbox_load4plan9libraries11directories17h*
      .text*._ZN12sandbox_load4plan9libraries6Search3elf17h*
      .text*._ZN12sandbox_load4plan9libraries6Search4file17h*
      .text*._ZN12sandbox_load4plan9libraries6Search7program17h*
      .text*._ZN12sandbox_load4unix11descriptors21hold_standard_streams17h*
      .text*._ZN12sandbox_load4unix11descriptors7release17h*
      .text*._ZN12sandbox_load4unix3sys4exit17h*
      .text*._ZN12sandbox_load4unix6limits3set17h*
      .text*._ZN12sandbox_load4unix7scratch6create17h*
      .text*._ZN12sandbox_load5linux10namespaces18apparmor_restricts17h*
      .text*._ZN12sandbox_load5linux10namespaces8Identity3map17h*
      .text*._ZN12sandbox_load5linux10supervisor4tree3end17h*
      .text*._ZN12sandbox_load5linux10supervisor5calls5Calls9serve_one17h*
      .text*._ZN12sandbox_load5linux10supervisor6keeper6Keeper14become_program17h*
      .text*._ZN12sandbox_load5linux10supervisor6keeper6Keeper3run17h*
      .text*._ZN12sandbox_load5linux10supervisor6litter6Litter6remove17h*
      .text*._ZN12sandbox_load5linux10supervisor7channel7Channel4pair17h*
      .text*._ZN12sandbox_load5linux10supervisor7channel7Channel4send17h*
      .text*._ZN12sandbox_load5linux10supervisor7channel7Channel7receive17h*
      .text*._ZN12sandbox_load5linux10supervisor7signals10foreground17h*
      .text*._ZN12sandbox_load5linux10supervisor7signals7Signals4next17h*
      .text*._ZN12sandbox_load5linux10supervisor7signals7Signals7restore17h*
      .text*._ZN12sandbox_load5linux10supervisor8wait_for17h*
      .text*._ZN12sandbox_load5linux10supervisor9supervise17h*
      .text*._ZN12sandbox_load5linux3net6inside14raise_loopback17h*
      .text*._ZN12sandbox_load5linux3net6inside9listen_on17h*
      .text*._ZN12sandbox_load5linux3net8Services10set_orders17h*
      .text*._ZN12sandbox_load5linux3net8Services3add17h*
      .text*._ZN12sandbox_load5linux3net8Services5flush17h*
      .text*._ZN12sandbox_load5linux3sys14install_filter17h*
      .text*._ZN12sandbox_load5linux3sys18clear_capabilities17h*
      .text*._ZN12sandbox_load5linux3sys4wait17h*
      .text*._ZN12sandbox_load5linux4exec4Exec3run17h*
      .text*._ZN12sandbox_load5linux4view5Stage4mask17h*
      .text*._ZN12sandbox_load5linux4view5Stage8resolver17h*
      .text*._ZN12sandbox_load5linux4view5build17h*
      .text*._ZN12sandbox_load5linux4view7copy_of17h*
      .text*._ZN12sandbox_load5linux5files10open_exact17h*
      .text*._ZN12sandbox_load5linux7account15home_of_account17h*
      .text*._ZN12sandbox_load5linux7confine17h*
      .text*._ZN12sandbox_load5linux7control4Door4open17h*
      .text*._ZN12sandbox_load5linux7machine8unescape17h*
      .text*._ZN12sandbox_load5linux7overlay6Stored5close17h*
      .text*._ZN12sandbox_load5linux7overlay6Stored5mount17h*
      .text*._ZN12sandbox_load5linux7seccomp3bpf4Code6branch17h*
      .text*._ZN12sandbox_load5linux7seccomp3bpf4Code6decide17h*
      .text*._ZN12sandbox_load5linux7seccomp3bpf4Code6search17h*
      .text*._ZN12sandbox_load5linux7seccomp3bpf7compile17h*
      .text*._ZN12sandbox_load5linux7seccomp6Filter2of17h*
      .text*._ZN12sandbox_load5linux7seccomp6Filter6decide17h*
      .text*._ZN12sandbox_load5linux7seccomp6guards54_$LT$impl$u20$sandbox_load..linux..seccomp..Filter$GT$5guard17h*
      .text*._ZN12sandbox_load5linux9inherited6disarm17h*
      .text*._ZN12sandbox_load6launch3run17h*
      .text*._ZN12sandbox_load7program10read_stamp17h*
      .text*._ZN12sandbox_load7program14check_runnable17h*
      .text*._ZN12sandbox_load7program15open_if_stamped17h*
      .text*._ZN12sandbox_load7program4find17h*
      .text*._ZN12sandbox_load9admission5admit17h*
      .text*._ZN12sandbox_load9admission6config6exists17h*
      .text*._ZN13policy_format10executable3elf3Elf14first_sections17h*
      .text*._ZN13policy_format10executable3elf3Elf4read17h*
      .text*._ZN13policy_format10executable3elf3Elf4view17h*
      .text*._ZN13policy_format10executable3elf3Elf8sections17h*
      .text*._ZN13policy_format10executable4kind17h*
      .text*._ZN13policy_format10executable6stamps17h*
      .text*._ZN13policy_format10executable7linkage7Strings3get17h*
      .text*._ZN13policy_format10executable7linkage7linkage17h*
      .text*._ZN13policy_format10executable7linkage7linkage28_$u7b$$u7b$closure$u7d$$u7d$17h*
      .text*._ZN13policy_format4path11split_first17h*
      .text*._ZN13policy_format4path6tokens17h*
      .text*._ZN13policy_format4path8variable17h*
      .text*._ZN13policy_format4rule4Rule13competes_with17h*
      .text*._ZN13policy_format4text4push17h*
      .text*._ZN13policy_format4text5quote17h*
      .text*._ZN13policy_format4text6escape17h*
      .text*._ZN13policy_format6policy6Policy3has17h*
      .text*._ZN13policy_format6policy6Policy3new17h*
      .text*._ZN13policy_format6sealed4open17h*
      .text*._ZN13policy_format6sealed6digest17h*
      .text*._ZN15sandbox_gateway3log3Log3new17h*
      .text*._ZN15sandbox_gateway7Gateway3new28_$u7b$$u7b$closure$u7d$$u7d$17h*
      .text*._ZN15sandbox_gateway8upstream8Upstream8from_env28_$u7b$$u7b$closure$u7d$$u7d$17h*
      .text*._ZN3nix3sys5prctl14prctl_set_bool17h*
      .text*._ZN3nix3sys6signal18do_pthread_sigmask17h*
      .text*._ZN3nix3sys6signal6signal17h*
      .text*._ZN3nix3sys8resource9getrlimit17h*
      .text*._ZN3nix3sys8signalfd8SignalFd10with_flags17h*
      .text*._ZN3nix5errno6consts8from_i3217h*
      .text*._ZN3nix5fcntl5fcntl17h*
      .text*._ZN3nix5fcntl7openat217h*
      .text*._ZN3nix5mount5linux5mount17h*
      .text*._ZN3nix5mount5linux5mount28_$u7b$$u7b$closure$u7d$$u7d$28_$u7b$$u7b$closure$u7d$$u7d$17h*
      .text*._ZN3nix5sched16sched_linux_like7unshare17h*
      .text*._ZN3std2io5Write9write_all17h*
      .text*._ZN3std2os4unix2fs7FileExt13read_exact_at17h*
      .text*._ZN44_$LT$$RF$T$u20$as$u20$core..fmt..Display$GT$3fmt17h*
      .text*._ZN4core3cmp9PartialEq2ne17h*
      .text*._ZN4core3ops8function5FnMut8call_mut17h*
      .text*._ZN4core3ops8function5impls79_$LT$impl$u20$core..ops..function..FnMut$LT$A$GT$$u20$for$u20$$RF$mut$u20$F$GT$8call_mut17h*
      .text*._ZN4core3ptr101drop_in_place$LT$core..result..Result$LT$policy_format..net..Endpoint$C$alloc..string..String$GT$$GT$17h*
      .text*._ZN4core3ptr103drop_in_place$LT$core..array..iter..IntoIter$LT$sandbox_load..linux..machine..Machine$C$2_usize$GT$$GT$17h*
      .text*._ZN4core3ptr122drop_in_place$LT$alloc..collections..btree..map..BTreeMap$LT$u64$C$sandbox_load..linux..supervisor..desk..Question$GT$$GT$17h*
      .text*._ZN4core3ptr149drop_in_place$LT$core..option..Option$LT$$LP$core..cell..RefCell$LT$sandbox_load..review..run..Run$GT$$C$sandbox_load..review..tree..Tree$RP$$GT$$GT$17h*
      .text*._ZN4core3ptr150drop_in_place$LT$core..option..Option$LT$$LP$sandbox_load..plan..layers..Review$C$alloc..vec..Vec$LT$sandbox_load..plan..fences..Fence$GT$$RP$$GT$$GT$17h*
      .text*._ZN4core3ptr176drop_in_place$LT$$LP$sandbox_load..linux..supervisor..calls..Calls$C$sandbox_load..linux..net..Services$C$core..option..Option$LT$sandbox_load..linux..control..Door$GT$$RP$$GT$17h*
      .text*._ZN4core3ptr228drop_in_place$LT$core..iter..adapters..flatten..FlatMap$LT$core..slice..iter..Iter$LT$u16$GT$$C$alloc..vec..Vec$LT$std..net..tcp..TcpListener$GT$$C$sandbox_load..linux..net..Services..prepare..$u7b$$u7b$closure$u7d$$u7d$$GT$$GT$17h*
      .text*._ZN4core3ptr232drop_in_place$LT$$LP$sandbox_load..linux..net..Services$C$sandbox_load..linux..supervisor..channel..Channel$C$sandbox_load..linux..supervisor..channel..Channel$C$core..option..Option$LT$sandbox_load..linux..control..Door$GT$$RP$$GT$17h*
      .text*._ZN4core3ptr45drop_in_place$LT$sandbox_gateway..Gateway$GT$17h*
      .text*._ZN4core3ptr45drop_in_place$LT$sandbox_load..plan..Plan$GT$17h*
      .text*._ZN4core3ptr46drop_in_place$LT$policy_format..rule..Rule$GT$17h*
      .text*._ZN4core3ptr46drop_in_place$LT$sandbox_load..launch..Job$GT$17h*
      .text*._ZN4core3ptr50drop_in_place$LT$policy_format..policy..Policy$GT$17h*
      .text*._ZN4core3ptr53drop_in_place$LT$sandbox_gateway..config..Sockets$GT$17h*
      .text*._ZN4core3ptr55drop_in_place$LT$sandbox_load..admission..Admission$GT$17h*
      .text*._ZN4core3ptr55drop_in_place$LT$sandbox_load..linux..net..Services$GT$17h*
      .text*._ZN4core3ptr55drop_in_place$LT$sandbox_load..plan..layers..Layers$GT$17h*
      .text*._ZN4core3ptr55drop_in_place$LT$sandbox_load..plan..resolve..Place$GT$17h*
      .text*._ZN4core3ptr57drop_in_place$LT$sandbox_load..plan..context..Context$GT$17h*
      .text*._ZN4core3ptr57drop_in_place$LT$sandbox_load..plan..network..Network$GT$17h*
      .text*._ZN4core3ptr58drop_in_place$LT$sandbox_load..linux..machine..Machine$GT$17h*
      .text*._ZN4core3ptr602drop_in_place$LT$core..option..Option$LT$core..iter..adapters..map..Map$LT$core..iter..adapters..chain..Chain$LT$core..iter..adapters..chain..Chain$LT$core..iter..adapters..chain..Chain$LT$core..iter..adapters..cloned..Cloned$LT$core..slice..iter..Iter$LT$std..path..PathBuf$GT$$GT$$C$core..result..IntoIter$LT$std..path..PathBuf$GT$$GT$$C$core..option..IntoIter$LT$std..path..PathBuf$GT$$GT$$C$core..array..iter..IntoIter$LT$std..path..PathBuf$C$1_usize$GT$$GT$$C$sandbox_load..plan..restrictions..$LT$impl$u20$sandbox_load..plan..Planner$GT$..own_restrictions..$u7b$$u7b$closure$u7d$$u7d$$GT$$GT$$GT$17h*
      .text*._ZN4core3ptr61drop_in_place$LT$policy_format..executable..elf..Sections$GT$17h*
      .text*._ZN4core3ptr61drop_in_place$LT$sandbox_load..linux..supervisor..Reports$GT$17h*
      .text*._ZN4core3ptr62drop_in_place$LT$alloc..vec..Vec$LT$std..path..PathBuf$GT$$GT$17h*
      .text*._ZN4core3ptr64drop_in_place$LT$policy_format..executable..linkage..Linkage$GT$17h*
      .text*._ZN4core3ptr64drop_in_place$LT$sandbox_load..plan..paths..Tree$LT$bool$GT$$GT$17h*
      .text*._ZN4core3ptr66drop_in_place$LT$sandbox_load..linux..supervisor..calls..Calls$GT$17h*
      .text*._ZN4core3ptr66drop_in_place$LT$sandbox_load..plan..restrictions..Restriction$GT$17h*
      .text*._ZN4core3ptr68drop_in_place$LT$sandbox_load..linux..supervisor..litter..Litter$GT$17h*
      .text*._ZN4core3ptr68drop_in_place$LT$sandbox_load..plan..paths..Tree$LT$$LP$$RP$$GT$$GT$17h*
      .text*._ZN4core3ptr71drop_in_place$LT$alloc..vec..Vec$LT$std..os..fd..owned..OwnedFd$GT$$GT$17h*
      .text*._ZN4core3ptr77drop_in_place$LT$alloc..vec..Vec$LT$sandbox_load..review..store..Slot$GT$$GT$17h*
      .text*._ZN4core3ptr79drop_in_place$LT$core..option..Option$LT$sandbox_load..plan..view..View$GT$$GT$17h*
      .text*._ZN4core3ptr83drop_in_place$LT$alloc..vec..Vec$LT$sandbox_load..admission..config..Config$GT$$GT$17h*
      .text*._ZN4core3ptr85drop_in_place$LT$$u5b$sandbox_load..linux..seccomp..bpf..Decision$u3b$$u20$2$u5d$$GT$17h*
      .text*._ZN4core3ptr89drop_in_place$LT$core..option..Option$LT$sandbox_load..linux..net..broker..Broker$GT$$GT$17h*
      .text*._ZN4core3ptr93drop_in_place$LT$alloc..vec..into_iter..IntoIter$LT$sandbox_load..plan..glob..Matches$GT$$GT$17h*
      .text*._ZN4core3ptr95drop_in_place$LT$sandbox_load..linux..supervisor..Reports..ask..$u7b$$u7b$closure$u7d$$u7d$$GT$17h*
      .text*._ZN4core3ptr95drop_in_place$LT$sandbox_load..linux..supervisor..Reports..new..$u7b$$u7b$closure$u7d$$u7d$$GT$17h*
      .text*._ZN4core3ptr96drop_in_place$LT$sandbox_load..linux..net..Services..set_orders..$u7b$$u7b$closure$u7d$$u7d$$GT$17h*
      .text*._ZN4core3str4iter22SplitInternal$LT$P$GT$4next17h*
      .text*._ZN4core3str4iter22SplitInternal$LT$P$GT$9next_back17h*
      .text*._ZN4core3str7pattern14TwoWaySearcher4next17h*
      .text*._ZN4core4cell4once17OnceCell$LT$T$GT$8try_init17h*
      .text*._ZN4core4iter6traits8iterator8Iterator3nth17h*
      .text*._ZN4core4iter6traits8iterator8Iterator6reduce17h*
      .text*._ZN4core4iter6traits8iterator8Iterator8find_map5check28_$u7b$$u7b$closure$u7d$$u7d$17h*
      .text*._ZN4core4iter8adapters3map8map_fold28_$u7b$$u7b$closure$u7d$$u7d$17h*
      .text*._ZN4core5slice29_$LT$impl$u20$$u5b$T$u5d$$GT$13binary_search28_$u7b$$u7b$closure$u7d$$u7d$17h*
      .text*._ZN4core5slice4sort6shared9smallsort11insert_tail17h*
      .text*._ZN4core5slice4sort6shared9smallsort12sort4_stable17h*
      .text*._ZN4core5slice4sort6shared9smallsort18small_sort_general17h*
      .text*._ZN4core5slice4sort6shared9smallsort25insertion_sort_shift_left17h*
      .text*._ZN4core5slice4sort6stable14driftsort_main17h*
      .text*._ZN4core5slice4sort6stable5drift4sort17h*
      .text*._ZN4core5slice4sort6stable9quicksort9quicksort17h*
      .text*._ZN4core5slice4sort8unstable7ipnsort17h*
      .text*._ZN4core5slice4sort8unstable9quicksort9quicksort17h*
      .text*._ZN4ring6digest12BlockContext10try_finish17h*
      .text*._ZN4ring6digest7Context6update17h*
      .text*._ZN4ring6digest8dynstate23sha256_block_data_order17h*
      .text*._ZN4ring8polyfill9once_cell4race16OnceNonZeroUsize4init17h*
      .text*._ZN55_$LT$nix..unistd..Gid$u20$as$u20$core..fmt..Display$GT$3fmt17h*
      .text*._ZN5alloc11collections5btree3map25BTreeMap$LT$K$C$V$C$A$GT$27bulk_build_from_sorted_iter17h*
      .text*._ZN5alloc11collections5btree3map25BTreeMap$LT$K$C$V$C$A$GT$6insert17h*
      .text*._ZN5alloc11collections5btree3map25IntoIter$LT$K$C$V$C$A$GT$10dying_next17h*
      .text*._ZN5alloc3vec16Vec$LT$T$C$A$GT$16extend_desugared17h*
      .text*._ZN5alloc4sync16Arc$LT$T$C$A$GT$9drop_slow17h*
      .text*._ZN5alloc7raw_vec19RawVec$LT$T$C$A$GT$8grow_one17h*
      .text*._ZN5alloc7raw_vec20RawVecInner$LT$A$GT$11finish_grow17h*
      .text*._ZN5alloc7raw_vec20RawVecInner$LT$A$GT$7reserve21do_reserve_and_handle17h*
      .text*._ZN61_$LT$$u5b$V$u5d$$u20$as$u20$alloc..slice..Concat$LT$T$GT$$GT$6concat17h*
      .text*._ZN64_$LT$policy_format..net..Hosts$u20$as$u20$core..fmt..Display$GT$3fmt17h*
      .text*._ZN64_$LT$policy_format..rule..Rule$u20$as$u20$core..fmt..Display$GT$3fmt17h*
      .text*._ZN67_$LT$alloc..vec..Vec$LT$T$C$A$GT$$u20$as$u20$core..clone..Clone$GT$5clone17h*
      .text*._ZN67_$LT$policy_format..net..Hosts$u20$as$u20$core..cmp..PartialOrd$GT$11partial_cmp17h*
      .text*._ZN67_$LT$policy_format..rule..Rule$u20$as$u20$core..cmp..PartialOrd$GT$11partial_cmp17h*
      .text*._ZN71_$LT$policy_format..net..Host$u20$as$u20$core..str..traits..FromStr$GT$8from_str17h*
      .text*._ZN71_$LT$policy_format..net..Name$u20$as$u20$core..str..traits..FromStr$GT$8from_str17h*
      .text*._ZN75_$LT$policy_format..env..Variable$u20$as$u20$core..str..traits..FromStr$GT$8from_str17h*
      .text*._ZN75_$LT$policy_format..net..Endpoint$u20$as$u20$core..str..traits..FromStr$GT$8from_str17h*
      .text*._ZN76_$LT$policy_format..macos..Service$u20$as$u20$core..str..traits..FromStr$GT$8from_str17h*
      .text*._ZN77_$LT$alloc..raw_vec..RawVec$LT$T$C$A$GT$$u20$as$u20$core..ops..drop..Drop$GT$4drop17h*
      .text*._ZN79_$LT$policy_format..path..PathPattern$u20$as$u20$core..str..traits..FromStr$GT$8from_str17h*
      .text*._ZN88_$LT$core..result..Result$LT$T$C$E$GT$$u20$as$u20$sandbox_load..error..Step$LT$T$GT$$GT$4step17h*
      .text*._ZN88_$LT$core..result..Result$LT$T$C$E$GT$$u20$as$u20$sandbox_load..error..Step$LT$T$GT$$GT$7step_at17h*
      .text*._ZN88_$LT$sandbox_load..linux..machine..Machine$u20$as$u20$sandbox_load..plan..host..Host$GT$10namespaces17h*
      .text*._ZN88_$LT$sandbox_load..linux..machine..Machine$u20$as$u20$sandbox_load..plan..host..Host$GT$6mounts17h*
      .text*._ZN88_$LT$sandbox_load..linux..machine..Machine$u20$as$u20$sandbox_load..plan..host..Host$GT$8landlock17h*
      .text*._ZN89_$LT$nix..sys..socket..CmsgIterator$u20$as$u20$core..iter..traits..iterator..Iterator$GT$4next17h*
      .text*._ZN8postcard2de12deserializer21Deserializer$LT$F$GT$19try_take_varint_u6417h*
      .text*._ZN97_$LT$alloc..vec..Vec$LT$T$C$A$GT$$u20$as$u20$alloc..vec..spec_extend..SpecExtend$LT$T$C$I$GT$$GT$11spec_extend17h*
    )
  }
} INSERT BEFORE .text;
