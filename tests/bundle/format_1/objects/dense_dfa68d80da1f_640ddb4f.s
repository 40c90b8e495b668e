	.text
	.globl	__tvm_ffi_dense_dfa68d80da1f_640ddb4f
	.p2align	4
	.type	__tvm_ffi_dense_dfa68d80da1f_640ddb4f,@function
__tvm_ffi_dense_dfa68d80da1f_640ddb4f:
	pushq	%rax
	xorl	%eax, %eax
	cmpl	$70, 16(%rsi)
	movq	8(%rsi), %rdi
	movq	24(%rsi), %rcx
	movl	$24, %edx
	movl	$0, %r8d
	cmoveq	%rdx, %r8
	cmpl	$70, 32(%rsi)
	movq	40(%rsi), %r9
	movl	$0, %r10d
	cmoveq	%rdx, %r10
	cmpl	$70, 48(%rsi)
	cmoveq	%rdx, %rax
	movq	56(%rsi), %r11
	movq	(%rcx,%r8), %rdx
	movq	(%r9,%r10), %rsi
	movq	(%r11,%rax), %rcx
	callq	dense_dfa68d80da1f_640ddb4f_compute_
	xorl	%eax, %eax
	popq	%rcx
	retq
.Lfunc_end0:
	.size	__tvm_ffi_dense_dfa68d80da1f_640ddb4f, .Lfunc_end0-__tvm_ffi_dense_dfa68d80da1f_640ddb4f
	.p2align	4
	.type	dense_dfa68d80da1f_640ddb4f_compute_,@function
dense_dfa68d80da1f_640ddb4f_compute_:
	testq	%rdi, %rdi
	jle	.LBB1_4
	pushq	%rbp
	pushq	%r15
	pushq	%r14
	pushq	%r13
	pushq	%r12
	pushq	%rbx
	pushq	%rax
	movq	%rcx, %rbx
	movq	%rdx, %r14
	movq	%rsi, %r15
	movq	%rdi, %r12
	leaq	7(%rdi), %rbp
	shrq	$3, %rbp
	xorl	%edx, %edx
	.p2align	4
.LBB1_2:
	leaq	1(%rdx), %r13
	movq	%r12, %rdi
	movq	%r13, %rsi
	movq	%r15, %rcx
	movq	%r14, %r8
	movq	%rbx, %r9
	callq	part
	movq	%r13, %rdx
	cmpq	%r13, %rbp
	jne	.LBB1_2
	addq	$8, %rsp
	popq	%rbx
	popq	%r12
	popq	%r13
	popq	%r14
	popq	%r15
	popq	%rbp
.LBB1_4:
	retq
.Lfunc_end1:
	.size	dense_dfa68d80da1f_640ddb4f_compute_, .Lfunc_end1-dense_dfa68d80da1f_640ddb4f_compute_
	.p2align	4
	.type	part,@function
part:
	pushq	%rbx
	leaq	7(%rdi), %r10
	testq	%rdi, %rdi
	cmovnsq	%rdi, %r10
	movq	%r10, %rax
	sarq	$3, %rax
	cmpq	%rax, %rsi
	movq	%rax, %r11
	cmovlq	%rsi, %r11
	subq	%rdx, %r11
	jle	.LBB2_3
	movaps	(%rcx), %xmm0
	movaps	16(%rcx), %xmm1
	movaps	32(%rcx), %xmm2
	leaq	(%rdx,%rdx,2), %rbx
	shlq	$7, %rdx
	addq	%r9, %rdx
	addq	$112, %rdx
	shlq	$5, %rbx
	addq	%r8, %rbx
	addq	$92, %rbx
	xorps	%xmm3, %xmm3
	.p2align	4
.LBB2_2:
	movss	-92(%rbx), %xmm7
	movss	-88(%rbx), %xmm5
	movss	-84(%rbx), %xmm4
	movss	-80(%rbx), %xmm6
	shufps	$0, %xmm7, %xmm7
	mulps	%xmm0, %xmm7
	addps	%xmm3, %xmm7
	shufps	$0, %xmm6, %xmm6
	mulps	%xmm0, %xmm6
	addps	%xmm3, %xmm6
	movss	-68(%rbx), %xmm8
	shufps	$0, %xmm8, %xmm8
	mulps	%xmm0, %xmm8
	addps	%xmm3, %xmm8
	movss	-56(%rbx), %xmm9
	shufps	$0, %xmm9, %xmm9
	mulps	%xmm0, %xmm9
	addps	%xmm3, %xmm9
	movss	-44(%rbx), %xmm10
	shufps	$0, %xmm10, %xmm10
	mulps	%xmm0, %xmm10
	addps	%xmm3, %xmm10
	movss	-32(%rbx), %xmm11
	shufps	$0, %xmm11, %xmm11
	mulps	%xmm0, %xmm11
	addps	%xmm3, %xmm11
	movss	-20(%rbx), %xmm12
	shufps	$0, %xmm12, %xmm12
	mulps	%xmm0, %xmm12
	addps	%xmm3, %xmm12
	movss	-8(%rbx), %xmm13
	shufps	$0, %xmm13, %xmm13
	mulps	%xmm0, %xmm13
	addps	%xmm3, %xmm13
	shufps	$0, %xmm5, %xmm5
	mulps	%xmm1, %xmm5
	addps	%xmm7, %xmm5
	movss	-76(%rbx), %xmm7
	shufps	$0, %xmm7, %xmm7
	mulps	%xmm1, %xmm7
	addps	%xmm6, %xmm7
	movss	-64(%rbx), %xmm6
	shufps	$0, %xmm6, %xmm6
	mulps	%xmm1, %xmm6
	addps	%xmm8, %xmm6
	movss	-52(%rbx), %xmm8
	shufps	$0, %xmm8, %xmm8
	mulps	%xmm1, %xmm8
	addps	%xmm9, %xmm8
	movss	-40(%rbx), %xmm9
	shufps	$0, %xmm9, %xmm9
	mulps	%xmm1, %xmm9
	addps	%xmm10, %xmm9
	movss	-28(%rbx), %xmm10
	shufps	$0, %xmm10, %xmm10
	mulps	%xmm1, %xmm10
	addps	%xmm11, %xmm10
	movss	-16(%rbx), %xmm11
	shufps	$0, %xmm11, %xmm11
	mulps	%xmm1, %xmm11
	addps	%xmm12, %xmm11
	movss	-4(%rbx), %xmm12
	shufps	$0, %xmm12, %xmm12
	mulps	%xmm1, %xmm12
	addps	%xmm13, %xmm12
	shufps	$0, %xmm4, %xmm4
	mulps	%xmm2, %xmm4
	addps	%xmm5, %xmm4
	movss	-72(%rbx), %xmm5
	shufps	$0, %xmm5, %xmm5
	mulps	%xmm2, %xmm5
	addps	%xmm7, %xmm5
	movss	-60(%rbx), %xmm7
	shufps	$0, %xmm7, %xmm7
	mulps	%xmm2, %xmm7
	addps	%xmm6, %xmm7
	movss	-48(%rbx), %xmm6
	shufps	$0, %xmm6, %xmm6
	mulps	%xmm2, %xmm6
	addps	%xmm8, %xmm6
	movss	-36(%rbx), %xmm8
	shufps	$0, %xmm8, %xmm8
	mulps	%xmm2, %xmm8
	addps	%xmm9, %xmm8
	movss	-24(%rbx), %xmm9
	shufps	$0, %xmm9, %xmm9
	mulps	%xmm2, %xmm9
	addps	%xmm10, %xmm9
	movss	-12(%rbx), %xmm10
	shufps	$0, %xmm10, %xmm10
	mulps	%xmm2, %xmm10
	addps	%xmm11, %xmm10
	movss	(%rbx), %xmm11
	shufps	$0, %xmm11, %xmm11
	mulps	%xmm2, %xmm11
	addps	%xmm12, %xmm11
	movaps	%xmm4, -112(%rdx)
	movaps	%xmm5, -96(%rdx)
	movaps	%xmm7, -80(%rdx)
	movaps	%xmm6, -64(%rdx)
	movaps	%xmm8, -48(%rdx)
	movaps	%xmm9, -32(%rdx)
	movaps	%xmm10, -16(%rdx)
	movaps	%xmm11, (%rdx)
	subq	$-128, %rdx
	addq	$96, %rbx
	decq	%r11
	jne	.LBB2_2
.LBB2_3:
	cmpq	%rax, %rsi
	jle	.LBB2_10
	andq	$-8, %r10
	subq	%r10, %rdi
	leaq	(,%rax,8), %rdx
	cmpq	$3, %rdi
	jle	.LBB2_6
	movq	%rdx, %r11
	orq	$1, %r11
	movq	%rdx, %r10
	orq	$2, %r10
	movq	%rdx, %rsi
	orq	$3, %rsi
	leaq	(%rax,%rax,2), %rbx
	shlq	$5, %rbx
	movss	(%r8,%rbx), %xmm10
	movss	4(%r8,%rbx), %xmm4
	movss	8(%r8,%rbx), %xmm0
	shufps	$0, %xmm10, %xmm10
	movaps	(%rcx), %xmm13
	movaps	16(%rcx), %xmm8
	movaps	32(%rcx), %xmm1
	mulps	%xmm13, %xmm10
	xorps	%xmm14, %xmm14
	addps	%xmm14, %xmm10
	leaq	(%r11,%r11,2), %rbx
	movss	(%r8,%rbx,4), %xmm11
	movss	4(%r8,%rbx,4), %xmm6
	movss	8(%r8,%rbx,4), %xmm2
	shufps	$0, %xmm11, %xmm11
	mulps	%xmm13, %xmm11
	addps	%xmm14, %xmm11
	leaq	(%r10,%r10,2), %rbx
	movss	(%r8,%rbx,4), %xmm12
	movss	4(%r8,%rbx,4), %xmm7
	movss	8(%r8,%rbx,4), %xmm3
	shufps	$0, %xmm12, %xmm12
	mulps	%xmm13, %xmm12
	addps	%xmm14, %xmm12
	leaq	(%rsi,%rsi,2), %rbx
	movss	(%r8,%rbx,4), %xmm15
	movss	4(%r8,%rbx,4), %xmm9
	movss	8(%r8,%rbx,4), %xmm5
	shufps	$0, %xmm15, %xmm15
	mulps	%xmm13, %xmm15
	addps	%xmm14, %xmm15
	shufps	$0, %xmm4, %xmm4
	mulps	%xmm8, %xmm4
	addps	%xmm10, %xmm4
	shufps	$0, %xmm6, %xmm6
	mulps	%xmm8, %xmm6
	addps	%xmm11, %xmm6
	shufps	$0, %xmm7, %xmm7
	mulps	%xmm8, %xmm7
	addps	%xmm12, %xmm7
	shufps	$0, %xmm9, %xmm9
	mulps	%xmm8, %xmm9
	addps	%xmm15, %xmm9
	shufps	$0, %xmm0, %xmm0
	mulps	%xmm1, %xmm0
	addps	%xmm4, %xmm0
	shufps	$0, %xmm2, %xmm2
	mulps	%xmm1, %xmm2
	addps	%xmm6, %xmm2
	shufps	$0, %xmm3, %xmm3
	mulps	%xmm1, %xmm3
	addps	%xmm7, %xmm3
	shufps	$0, %xmm5, %xmm5
	mulps	%xmm1, %xmm5
	addps	%xmm9, %xmm5
	shlq	$7, %rax
	movaps	%xmm0, (%r9,%rax)
	shlq	$4, %r11
	movaps	%xmm2, (%r9,%r11)
	shlq	$4, %r10
	movaps	%xmm3, (%r9,%r10)
	shlq	$4, %rsi
	movaps	%xmm5, (%r9,%rsi)
.LBB2_6:
	movl	%edi, %esi
	sarb	$7, %sil
	shrb	$6, %sil
	addb	%dil, %sil
	andb	$-4, %sil
	movl	%edi, %eax
	subb	%sil, %al
	cmpb	$2, %al
	jl	.LBB2_8
	movzbl	%al, %esi
	leaq	(%rdx,%rdi), %rax
	subq	%rsi, %rax
	leaq	(%rax,%rax,2), %rsi
	movss	(%r8,%rsi,4), %xmm3
	movss	4(%r8,%rsi,4), %xmm1
	movss	8(%r8,%rsi,4), %xmm0
	movss	12(%r8,%rsi,4), %xmm4
	shufps	$0, %xmm3, %xmm3
	movaps	(%rcx), %xmm5
	movaps	16(%rcx), %xmm6
	movaps	32(%rcx), %xmm2
	mulps	%xmm5, %xmm3
	xorps	%xmm7, %xmm7
	addps	%xmm7, %xmm3
	shufps	$0, %xmm4, %xmm4
	mulps	%xmm5, %xmm4
	addps	%xmm7, %xmm4
	shufps	$0, %xmm1, %xmm1
	mulps	%xmm6, %xmm1
	addps	%xmm3, %xmm1
	movss	16(%r8,%rsi,4), %xmm3
	shufps	$0, %xmm3, %xmm3
	mulps	%xmm6, %xmm3
	addps	%xmm4, %xmm3
	shufps	$0, %xmm0, %xmm0
	mulps	%xmm2, %xmm0
	addps	%xmm1, %xmm0
	movss	20(%r8,%rsi,4), %xmm1
	shufps	$0, %xmm1, %xmm1
	mulps	%xmm2, %xmm1
	addps	%xmm3, %xmm1
	shlq	$4, %rax
	movaps	%xmm0, (%r9,%rax)
	movaps	%xmm1, 16(%r9,%rax)
.LBB2_8:
	movabsq	$-9223372036854775807, %rax
	andq	%rdi, %rax
	cmpq	$1, %rax
	jne	.LBB2_10
	leaq	(%rdx,%rdi), %rax
	decq	%rax
	leaq	(%rax,%rax,2), %rdx
	movss	(%r8,%rdx,4), %xmm0
	movss	4(%r8,%rdx,4), %xmm1
	movss	8(%r8,%rdx,4), %xmm2
	shufps	$0, %xmm0, %xmm0
	mulps	(%rcx), %xmm0
	xorps	%xmm3, %xmm3
	shufps	$0, %xmm1, %xmm1
	mulps	16(%rcx), %xmm1
	addps	%xmm0, %xmm3
	shufps	$0, %xmm2, %xmm2
	mulps	32(%rcx), %xmm2
	addps	%xmm3, %xmm1
	addps	%xmm1, %xmm2
	shlq	$4, %rax
	movaps	%xmm2, (%r9,%rax)
.LBB2_10:
	popq	%rbx
	retq
.Lfunc_end2:
	.size	part, .Lfunc_end2-part
	.section	.text.tvm.fp16.conv,"ax",@progbits
	.weak	__truncsfhf2
	.p2align	4
	.type	__truncsfhf2,@function
__truncsfhf2:
	movd	%xmm0, %eax
	movl	%eax, %edx
	andl	$2147483647, %edx
	leal	-947912704(%rdx), %ecx
	leal	-1199570944(%rdx), %esi
	cmpl	%esi, %ecx
	jae	.LBB3_5
	movl	%eax, %edx
	shrl	$13, %edx
	movl	%eax, %esi
	andl	$8191, %esi
	cmpl	$4097, %esi
	jb	.LBB3_3
	addl	$-114687, %edx
	movl	%edx, %ecx
	jmp	.LBB3_13
.LBB3_5:
	cmpl	$2139095041, %edx
	jb	.LBB3_7
	movl	%eax, %ecx
	shrl	$13, %ecx
	andl	$511, %ecx
	orl	$32256, %ecx
	jmp	.LBB3_13
.LBB3_3:
	leal	-114688(%rdx), %ecx
	cmpl	$4096, %esi
	jne	.LBB3_13
	andl	$1, %edx
	addl	%edx, %ecx
	jmp	.LBB3_13
.LBB3_7:
	movl	$31744, %ecx
	cmpl	$1199570943, %edx
	ja	.LBB3_13
	xorl	%ecx, %ecx
	cmpl	$754974720, %edx
	jb	.LBB3_13
	shrl	$23, %edx
	movl	%eax, %esi
	andl	$8388607, %esi
	orl	$8388608, %esi
	leal	-81(%rdx), %ecx
	movl	%esi, %edi
	shll	%cl, %edi
	xorl	%r8d, %r8d
	testl	%edi, %edi
	setne	%r8b
	movb	$113, %cl
	subb	%dl, %cl
	shrl	%cl, %esi
	movl	%esi, %ecx
	shrl	$13, %ecx
	andl	$8191, %esi
	orl	%r8d, %esi
	cmpl	$4097, %esi
	jb	.LBB3_11
	incl	%ecx
	jmp	.LBB3_13
.LBB3_11:
	cmpl	$4096, %esi
	jne	.LBB3_13
	movl	%ecx, %edx
	andl	$1, %edx
	addl	%edx, %ecx
.LBB3_13:
	shrl	$16, %eax
	andl	$32768, %eax
	orl	%ecx, %eax
	pinsrw	$0, %eax, %xmm0
	retq
.Lfunc_end3:
	.size	__truncsfhf2, .Lfunc_end3-__truncsfhf2
	.weak	__extendhfsf2
	.p2align	4
	.type	__extendhfsf2,@function
__extendhfsf2:
	pextrw	$0, %xmm0, %eax
	movl	%eax, %edx
	andl	$32767, %edx
	leal	-1024(%rdx), %ecx
	movzwl	%cx, %ecx
	cmpl	$30719, %ecx
	ja	.LBB4_2
	shll	$13, %edx
	addl	$939524096, %edx
	jmp	.LBB4_7
.LBB4_2:
	cmpl	$31744, %edx
	jb	.LBB4_4
	shll	$13, %edx
	orl	$2139095040, %edx
	jmp	.LBB4_7
.LBB4_4:
	testl	%edx, %edx
	je	.LBB4_5
	movl	%edx, %ecx
	shrl	$8, %ecx
	xorl	%esi, %esi
	cmpl	$256, %edx
	setb	%sil
	cmovbl	%edx, %ecx
	leal	24(,%rsi,8), %edi
	movl	%ecx, %r8d
	shrl	$4, %r8d
	cmpl	$16, %ecx
	leal	20(,%rsi,8), %esi
	cmovbl	%ecx, %r8d
	cmovbl	%edi, %esi
	movl	%r8d, %ecx
	shrl	$2, %ecx
	leal	-2(%rsi), %edi
	cmpl	$4, %r8d
	cmovbl	%r8d, %ecx
	cmovbl	%esi, %edi
	movl	%ecx, %esi
	negl	%esi
	cmpl	$2, %ecx
	movl	$-2, %r8d
	cmovbl	%esi, %r8d
	addl	%edi, %r8d
	leal	-8(%r8), %ecx
	shll	%cl, %edx
	xorl	$8388608, %edx
	shll	$23, %r8d
	movl	$1124073472, %ecx
	subl	%r8d, %ecx
	orl	%edx, %ecx
	movl	%ecx, %edx
	jmp	.LBB4_7
.LBB4_5:
	xorl	%edx, %edx
.LBB4_7:
	andl	$32768, %eax
	shll	$16, %eax
	orl	%edx, %eax
	movd	%eax, %xmm0
	retq
.Lfunc_end4:
	.size	__extendhfsf2, .Lfunc_end4-__extendhfsf2
	.section	".note.GNU-stack","",@progbits
