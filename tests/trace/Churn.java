// SPDX-License-Identifier: MIT
/** Churn ROUNDS [wait]: keeps some of what it allocates, and asks for a collection now and then. */
public class Churn {
    static final Object[] kept = new Object[50_000];

    public static void main(String[] words) throws Exception {
        if (words.length > 1) {
            System.out.println("waiting");
            System.in.read();
        }
        for (int round = 0; round < Integer.parseInt(words[0]); round++) {
            for (int i = 0; i < kept.length; i++)
                kept[i] = new byte[100];
            if (round % 5 == 0)
                System.gc();
        }
    }
}
